// All that JavaScript can ask of Rust. The functions are in src/bindings/ and src/repl/.

/** One of tidewheel's handles. */
export type Handle<Kind> = { readonly kind: Kind };
/** A string is sent as UTF-8. */
export type Data = string | Uint8Array;
/** Header names and values, in turn. */
export type Fields = string[];
export type Address = [host: string, port: number];
/** Its `_onData`, `_onEnd`, `_onClose` and like methods are called as the events happen. */
export type Target = object;

type Callback = () => void;
type Socket = Handle<'socket'>;
type Server = Handle<'server'>;
type Exchange = Handle<'exchange'>;

declare const native: {
  nextTick(callback: Callback): void;
  startTimer(callback: Callback, millis: number, repeats: boolean): Handle<'timer'>;
  cancelTimer(timer: Handle<'timer'>): void;
  refTimer(timer: Handle<'timer'>, referenced: boolean): void;
  startImmediate(callback: Callback): Handle<'immediate'>;
  cancelImmediate(immediate: Handle<'immediate'>): void;
  refImmediate(immediate: Handle<'immediate'>, referenced: boolean): void;

  connect(host: string, port: number): Socket;
  /** A socket that HTTP `reads` reports only its close. */
  watchSocket(socket: Socket, target: Target, reads: boolean): void;
  readSocket(socket: Socket, wanted: boolean): void;
  write(socket: Socket, data: Data): boolean;
  onFlushed(socket: Socket, callback: Callback): void;
  end(socket: Socket): void;
  destroy(socket: Socket): void;
  refSocket(socket: Socket, referenced: boolean): void;
  setIdleTimeout(socket: Socket, millis: number): void;
  peerAddress(socket: Socket): Address | undefined;
  localAddress(socket: Socket): Address | undefined;

  createServer(accept: (socket: Socket) => void): Server;
  listen(server: Server, host: string, port: number): Address;
  refServer(server: Server, referenced: boolean): void;
  closeServer(server: Server, closed: Callback): void;

  createHttpServer(
    accept: (socket: Socket) => void,
    handler: (exchange: Exchange, method: string, url: string, socket: any) => void,
  ): [Server, Handle<'http'>];
  closeHttpServer(server: Handle<'http'>, closed: Callback): void;
  requestHeaders(exchange: Exchange): Fields;
  requestVersion(exchange: Exchange): string;
  /** False if the body is over already. */
  watchRequest(exchange: Exchange, target: Target): boolean;
  readRequest(exchange: Exchange, wanted: boolean): void;
  watchResponse(exchange: Exchange, target: Target): boolean;
  /** `head` comes with the first piece only. False means: wait for `_onDrain`. */
  respond(exchange: Exchange, status: number, head: Fields | undefined, data: Data, last: boolean): boolean;

  fetch(
    method: string,
    url: string,
    fields: Fields,
    body: Data,
  ): Promise<[body: Handle<'fetched'>, status: number, reason: string, url: string, fields: Fields]>;
  /** Nothing follows the last. */
  nextChunk(body: Handle<'fetched'>): Promise<ArrayBuffer | undefined>;
  /** Hangs up, unless the body is over. */
  dropBody(body: Handle<'fetched'>): void;

  pid(): number;
  args(): string[];
  env(): Record<string, string>;
  print(isError: boolean, data: Data): void;
  exit(status: number): never;
  onSignal(number: number, callback: Callback): Handle<'signal'>;
  offSignal(listener: Handle<'signal'>): void;

  /** The absolute path, without links, if there is a file there. */
  findFile(path: string): string | undefined;
  readFile(path: string): string;
  /** With `mayAwait`, the result is a promise of `{ value }`. */
  evaluate(source: string, name: string, mayAwait: boolean): any;
  encode(text: string): ArrayBuffer;
  decode(bytes: Uint8Array): string;
  settledAs(promise: Promise<unknown>): [rejected: boolean, value: unknown] | undefined;

  stdinIsTerminal(): boolean;
  /** False if there is no terminal to edit lines on. */
  openTerminal(): boolean;
  prompt(text: string): void;
  /** Each `readSocket` on it brings one line. */
  openPipe(): Socket;
  handles(): string;
  stats(): string;
};
export default native;
