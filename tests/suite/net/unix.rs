use std::io::ErrorKind;

use tidewheel::{Promise, http, net};

use super::close_error;
use crate::support::{MIB, TestLoop, pattern};

#[test]
fn net_and_http_serve_on_a_unix_socket() {
    let (event_loop, folder) = (TestLoop::new(), tempfile::tempdir().unwrap());
    let (echo, web) = (folder.path().join("echo"), folder.path().join("web"));
    let server = net::create_server(|socket| drop(socket.pipe(socket))).listen(&echo).unwrap();
    http::create_server(crate::http::hello).listen(format!("unix:{}", web.display())).unwrap();
    let ask = |path, request: &[u8]| {
        let client = net::connect(path);
        client.write(request);
        client.end();
        event_loop.wait(client.bytes_up_to(9 * MIB)).unwrap()
    };
    assert!(ask(&echo, &pattern(8 * MIB)) == pattern(8 * MIB));
    assert!(ask(&web, crate::http::GET.as_bytes()).ends_with(b"\r\n\r\nhello"));

    event_loop.wait(server.close());
    assert!(!echo.exists());
    let error = close_error(net::connect(&echo));
    event_loop.settle();
    assert!(error.take().contains(echo.to_str().unwrap()));
}

#[test]
fn only_a_dead_servers_socket_is_replaced() {
    let (_event_loop, folder) = (TestLoop::new(), tempfile::tempdir().unwrap());
    let (socket, file) = (folder.path().join("socket"), folder.path().join("file"));
    // Bound but not listening, which is how a dead server's socket answers.
    let dead = socket2::Socket::new(socket2::Domain::UNIX, socket2::Type::STREAM, None).unwrap();
    dead.bind(&socket2::SockAddr::unix(&socket).unwrap()).unwrap();
    std::fs::write(&file, "precious").unwrap();
    let listen =
        |path| net::create_server(|_| {}).listen(path).map(drop).map_err(|error| error.kind());
    assert_eq!(
        [listen(&socket), listen(&socket), listen(&file)],
        [Ok(()), Err(ErrorKind::AddrInUse), Err(ErrorKind::AddrInUse)]
    );
    assert_eq!(std::fs::read(file).unwrap(), b"precious");
}

#[test]
#[cfg(target_os = "linux")]
fn a_client_waits_for_room_in_a_full_backlog() {
    let (event_loop, folder) = (TestLoop::new(), tempfile::tempdir().unwrap());
    let path = folder.path().join("busy");
    net::create_server(|socket| socket.end()).set_listen_backlog(1).listen(&path).unwrap();
    let replies = Promise::all((0..10).map(|_| net::connect(&path).bytes_up_to(1)));
    assert!(event_loop.block_on(replies).unwrap().iter().all(Result::is_ok));
}

#[test]
#[cfg(target_os = "linux")]
fn an_abstract_name_needs_no_file() {
    let (event_loop, name) = (TestLoop::new(), format!("unix:@tidewheel-{}", std::process::id()));
    net::create_server(|socket| (socket.write("hi"), socket.end()).1).listen(&name).unwrap();
    assert_eq!(event_loop.wait(net::connect(&name).text()).unwrap(), "hi");
}
