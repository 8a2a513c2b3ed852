// libuv peers. Usage: libuv echo|udp|chat|chat-batch ADDR
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

static uv_loop_t* loop;
#define IS(text, name) (!strcmp(text, name))

// Servers. chat-batch gathers a turn's chunks and writes them once per client.

typedef union {
    uv_tcp_t tcp;
    uv_pipe_t pipe;
} stream;
typedef struct {
    stream io;
    int index, spoke;
} client;
static client* clients[16384];
static struct {
    client* from;
    size_t start, len;
} chunks[16384];
static char input[65536], turn[1 << 22];
static size_t nclients, nchunks, turn_len;
static int echoing, batching, is_unix;

static void init_stream(stream* io) {
    is_unix ? uv_pipe_init(loop, &io->pipe, 0) : uv_tcp_init(loop, &io->tcp);
}

static void on_written(uv_write_t* req, int status) { free(req); }
static void on_closed(uv_handle_t* handle) { free(handle); }
static void on_alloc(uv_handle_t* handle, size_t hint, uv_buf_t* buf) {
    *buf = uv_buf_init(input, sizeof input);
}

// Writes straight from the caller's buffer, and copies only what the socket would not take.
static void put(client* c, char* data, size_t len) {
    int n = uv_try_write((uv_stream_t*)c, &(uv_buf_t){data, len}, 1);
    if (n == UV_EAGAIN) n = 0;
    if (n < 0 || !(len -= n)) return;
    uv_write_t* req = malloc(sizeof *req + len);
    if (uv_write(req, (uv_stream_t*)c, &(uv_buf_t){memcpy(req + 1, data + n, len), len}, 1,
                 on_written))
        free(req);
}

static void flush(uv_check_t* check) {
    static char others[sizeof turn];
    for (size_t i = 0; nchunks && i < nclients; i++) {
        client* c = clients[i];
        size_t len = 0;
        if (!c->spoke) {
            put(c, turn, turn_len);
            continue;
        }
        for (size_t k = 0; k < nchunks; k++)
            if (chunks[k].from != c)
                memcpy(others + len, turn + chunks[k].start, chunks[k].len), len += chunks[k].len;
        if (len) put(c, others, len);
        c->spoke = 0;
    }
    nchunks = turn_len = 0;
}

static void on_read(uv_stream_t* stream, ssize_t n, const uv_buf_t* buf) {
    client* c = (client*)stream;
    if (n < 0) {
        (clients[c->index] = clients[--nclients])->index = c->index;
        uv_close((uv_handle_t*)c, on_closed);
    } else if (n && echoing) {
        put(c, input, n);
    } else if (n && batching) {
        if (turn_len + n > sizeof turn || nchunks == 16384) flush(0);
        chunks[nchunks].from = c, chunks[nchunks].start = turn_len, chunks[nchunks++].len = n;
        memcpy(turn + turn_len, input, n), turn_len += n, c->spoke = 1;
    } else if (n) {
        for (size_t i = 0; i < nclients; i++)
            if (clients[i] != c) put(clients[i], input, n);
    }
}

static void on_connection(uv_stream_t* server, int status) {
    if (nclients == 16384) abort();
    client* c = calloc(1, sizeof *c);
    init_stream(&c->io), uv_accept(server, (uv_stream_t*)c);
    if (!is_unix) uv_tcp_nodelay(&c->io.tcp, 1);
    clients[c->index = nclients++] = c;
    uv_read_start((uv_stream_t*)c, on_alloc, on_read);
}

static int serve(const struct sockaddr* addr, const char* path) {
    static stream server;
    static uv_check_t check;
    init_stream(&server);
    if (is_unix ? uv_pipe_bind(&server.pipe, path) : uv_tcp_bind(&server.tcp, addr, 0)) return 1;
    if (uv_listen((uv_stream_t*)&server, 4096, on_connection)) return 1;
    if (batching) uv_check_init(loop, &check), uv_check_start(&check, flush);
    return uv_run(loop, UV_RUN_DEFAULT);
}

// Room for 20 datagrams, which is the most that libuv takes in one recvmmsg.
static void on_alloc_batch(uv_handle_t* handle, size_t hint, uv_buf_t* buf) {
    *buf = uv_buf_init(turn, 20 * 65536);
}

static void on_datagram(uv_udp_t* udp, ssize_t n, const uv_buf_t* buf, const struct sockaddr* from,
                        unsigned flags) {
    if (n <= 0) return;
    uv_buf_t reply = uv_buf_init(buf->base, n);
    uv_udp_try_send(udp, &reply, 1, from);
}

static int serve_udp(const struct sockaddr* addr) {
    static uv_udp_t udp;
    uv_udp_init_ex(loop, &udp, AF_INET | UV_UDP_RECVMMSG);
    if (uv_udp_bind(&udp, addr, 0) || uv_udp_recv_start(&udp, on_alloc_batch, on_datagram))
        return 1;
    return uv_run(loop, UV_RUN_DEFAULT);
}

int main(int argc, char** argv) {
    if (argc != 3) return 2;
    const char *mode = argv[1], *host = strtok(argv[2], ":"), *port_or_path = strtok(NULL, "");
    struct sockaddr_in addr;
    uv_ip4_addr(host, atoi(port_or_path), &addr);
    loop = uv_default_loop(), is_unix = IS(host, "unix");
    echoing = IS(mode, "echo"), batching = IS(mode, "chat-batch");
    signal(SIGPIPE, SIG_IGN);
    return IS(mode, "udp") ? serve_udp((void*)&addr) : serve((void*)&addr, port_or_path);
}
