// The trace's page. tests/suite/inspect/page.rs records the traces, and then runs this.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { after, test } from 'node:test';

import { chromium } from 'playwright-core';

const executablePath = execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim();
const browser = await chromium.launch({ executablePath });
after(() => browser.close());

/** A test of one trace, which also fails on any error in the page's scripts. */
function withPage(title, program, check) {
  test(title, async () => {
    const [page, errors] = [await browser.newPage({ viewport: { width: 1400, height: 800 } }), []];
    page.on('pageerror', (error) => errors.push(error.message));
    await page.goto(`file://${process.env.TRACES}/${program}.html`);
    const text = async (selector) => (await page.innerText(selector)).replaceAll('\u00a0', ' ');
    /** Steps on until the description has `wanted` in it. */
    const stepTo = async (wanted) => {
      for (let steps = 0; !(await text('#now')).includes(wanted); steps++) {
        assert.ok(steps < 200, `no step says ${wanted}`);
        await page.keyboard.press('ArrowRight');
      }
    };
    await check(page, text, stepTo);
    assert.deepEqual(errors, []);
    await page.close();
  });
}

/** The times on the axis, and the labels of the spans, as the next drawing has them. */
function drawn(page) {
  return page.evaluate(() => {
    const [labels, { prototype }] = [[], window.CanvasRenderingContext2D];
    const { fillText } = prototype;
    prototype.fillText = (label, x) => labels.push({ label, x });
    window.dispatchEvent(new window.Event('resize'));
    prototype.fillText = fillText;
    const times = labels.filter(({ label }) => /^[\d.]+ ms$/.test(label));
    return { labels, times: times.map(({ label }) => parseFloat(label)) };
  });
}

withPage('a refreshed timer has its new deadline', 'refresh', async (page, text, stepTo) => {
  await stepTo('sleep');
  assert.match(await text('#queues > div'), /in 4 s.*in 10 s/s);
  await stepTo('clock reads 4 s');
  await stepTo('sleep');
  assert.match(await text('#queues > div'), /timeout, in 10 s/);
});

withPage('timers go by the virtual clock, and the page says so', 'timers', async (page, text) => {
  assert.match(await text('#summary'), /virtual clock/);
  let timersSeen = 0;
  for (let steps = 0; steps < 40; steps++) {
    await page.keyboard.press('ArrowRight');
    if (!/timers phase: (timeout|interval)/.test(await text('#now'))) continue;
    assert.match(await text('#queues > div li.running:first-child'), /, due/);
    timersSeen++;
  }
  assert.ok(timersSeen > 2);
});

withPage('by default a trace holds no source', 'timers', async (page) => {
  assert.ok(await page.isHidden('#source'));
  assert.ok(!readFileSync(`${process.env.TRACES}/timers.html`, 'utf8').includes('set_timeout('));
});

withPage('Slowest finds the callback itself, then the next, across loops', 'loops', async (page, text) => {
  for (const [name, comment] of [['on_data', 'the slowest'], ['job', 'the second'], ['microtask', 'the third']]) {
    await page.click('#slowest');
    assert.match(await text('#now b'), RegExp(name));
    assert.match(await text('#source mark'), RegExp(comment));
  }
});

withPage('a listener has a bold row, and a long one a time axis that survives a toggle', 'loops', async (page, text) => {
  await page.click('#slowest');
  assert.match(await text('li.running'), /socket #\d+: ready/);
  const before = (await drawn(page)).times;
  assert.ok(before.length > 5 && before[5] - before[4] > 10);
  await page.click('#shorten');
  const { times } = await drawn(page);
  assert.ok(Math.abs(times[5] - before[5]) < 0.25 * (before.at(-1) - before[0]), `${before} became ${times}`);
  assert.ok(times.at(-1) - times[0] < 1.5 * (before.at(-1) - before[0]));
});

withPage('a job can be followed to its loop and back', 'loops', async (page, text, stepTo) => {
  await stepTo('timers phase: timeout');
  await page.click('#now button:has-text("on loop 3")');
  assert.equal(await page.inputValue('#loops'), '3');
  assert.match(await text('#now'), /job from a thread/);
  await page.click('#now button:has-text("on loop 1")');
  assert.match(await text('#now'), /timers phase: timeout/);
});

withPage('another loop is shown at the same moment, and may be empty', 'loops', async (page, text) => {
  await page.keyboard.press('End');
  await page.selectOption('#loops', '3');
  assert.doesNotMatch(await text('#position'), /step 1 of/);
  await page.selectOption('#loops', '1');
  await page.keyboard.press('Home');
  await page.selectOption('#loops', '3');
  assert.match(await text('#position'), /step 1 of/);
  await page.selectOption('#loops', '2');
  for (const button of ['#next', '#back', '#focus', '#whole', '#shorten']) await page.click(button);
  assert.match(await text('#now'), /run nothing/);
  assert.ok(await page.isHidden('#queues'));
});

withPage("a panic is marked, and no line is the library's", 'loops', async (page, text, stepTo) => {
  await stepTo('It panicked');
  assert.match(await text('#source mark'), /<\/script> is only text/);
  assert.doesNotMatch(readFileSync(`${process.env.TRACES}/loops.html`, 'utf8'), /"at":"src\//);
});

withPage('a main script that never returns counts in the total', 'stuck', async (page, text) => {
  const [, time, unit] = /in ([\d.]+) (m?s)/.exec(await text('#summary'));
  assert.ok(unit === 's' || Number(time) > 400);
  await page.click('#slowest');
});

withPage('the turns fill the timeline, in dark mode too', 'three_requests', async (page) => {
  const { labels } = await drawn(page);
  assert.ok(labels.find(({ label }) => label.startsWith('turn')).x < 1400 / 3);
  await page.emulateMedia({ colorScheme: 'dark' });
  await page.waitForFunction(() => document.querySelector('canvas').getContext('2d').getImageData(0, 8, 1, 1).data[0] > 200);
});
