use std::net::Ipv4Addr;

use tidewheel::net::UdpSocket;

use crate::support::{Record, TestLoop};

fn lengths_received(socket: UdpSocket) -> Record {
    let record = Record::default();
    let lengths = record.clone();
    socket.on_message(move |message, _| lengths.push(message.len()));
    record
}

#[test]
fn datagrams_of_every_size_arrive_whole_and_wait_for_a_listener() {
    let event_loop = TestLoop::new();
    let (client, server) =
        (UdpSocket::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let address = server.local_addr().unwrap();
    event_loop.wait(client.send_to([], address)).unwrap();
    event_loop.wait(client.send_to(vec![0; 65_507], address)).unwrap();
    event_loop.wait(client.send_to("by name", ("localhost", address.port()))).unwrap();
    assert!(
        event_loop
            .wait(client.send_to(vec![0; 65_508], address))
            .unwrap_err()
            .to_string()
            .contains(&address.to_string())
    );

    let echoed = lengths_received(client);
    server.on_message(move |message, sender| _ = server.send_to(message, sender));
    event_loop.until(|| echoed.len() == 3);
    assert_eq!(echoed.all(), ["0", "65507", "7"]);

    assert!(UdpSocket::bind(address).unwrap_err().to_string().contains(&address.to_string()));
    event_loop.wait(server.close());
    assert!(
        event_loop.wait(server.send_to("late", address)).is_err() && server.local_addr().is_none()
    );
    client.unref();
    event_loop.finish();
}

#[test]
#[cfg(target_os = "linux")]
fn broadcast_needs_permission() {
    let event_loop = TestLoop::new();
    let (sender, receiver) =
        (UdpSocket::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.255.255.255:0").unwrap());
    let (everyone, received) = (receiver.local_addr().unwrap(), lengths_received(receiver));
    assert!(event_loop.wait(sender.send_to("no", everyone)).is_err());
    sender.set_broadcast(true).unwrap();
    sender.send_to("yes", everyone);
    event_loop.until(|| received.has("3"));
}

/// On the loopback interface only, and with no hops.
#[test]
#[cfg(target_os = "linux")]
fn multicast_reaches_every_member() {
    let (event_loop, group, loopback) =
        (TestLoop::new(), Ipv4Addr::new(239, 255, 27, 1), Ipv4Addr::LOCALHOST);
    let first = UdpSocket::bind_shared(format!("{group}:0")).unwrap();
    let address = first.local_addr().unwrap();
    let members = [first, UdpSocket::bind_shared(address).unwrap()];
    members.iter().for_each(|member| member.join_multicast_v4(group, loopback).unwrap());
    let (received, sender) =
        (members.map(lengths_received), UdpSocket::bind("127.0.0.1:0").unwrap());
    sender.set_multicast_interface_v4(loopback).unwrap();
    sender.set_multicast_ttl(0).and(sender.set_multicast_loop(true)).unwrap();
    sender.send_to("all", address);
    event_loop.until(|| received.iter().all(|record| record.has("3")));

    members.iter().for_each(|member| member.leave_multicast_v4(group, loopback).unwrap());
    sender.send_to("nobody", address);
    event_loop.settle();
    assert_eq!(received.map(|record| record.len()), [1, 1]);
}

#[test]
fn close_waits_for_a_datagram_whose_name_is_being_looked_up() {
    let event_loop = TestLoop::new();
    let (sender, receiver) =
        (UdpSocket::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let received = lengths_received(receiver);
    sender.send_to("bye", ("localhost", receiver.local_addr().unwrap().port()));
    event_loop.wait(sender.close());
    event_loop.until(|| received.has("3"));
}
