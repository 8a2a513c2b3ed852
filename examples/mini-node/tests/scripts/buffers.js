const bytes = Buffer.from('tide → wheel');
console.log(`${bytes}`, bytes + '!', bytes.length, Buffer.byteLength('é'), JSON.stringify(bytes.slice(0, 2)));
for (const encoding of ['hex', 'base64', 'latin1', 'UTF-8']) {
  const text = bytes.toString(encoding);
  console.log(JSON.stringify(text), Buffer.from(text, encoding).equals(bytes));
}
console.log(bytes.indexOf('wheel'), bytes.indexOf(32), bytes.includes('\n'), bytes.toString('utf8', 0, 4));
console.log(Buffer.concat([bytes.subarray(0, 6), bytes.subarray(6)]).toString(), Buffer.concat([bytes], 2));
console.log(Buffer.from([0xff, 0x41]).toString(), Buffer.from('\ud800'), Buffer.isBuffer(bytes.subarray(1)));
bytes.slice(0, 1)[0] = 0x77;
console.log(String(bytes), Buffer.alloc(3, 'ab'));
