//! Just enough of Redis's pub/sub to run on a simulated host, where the real one cannot.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use tidewheel::net;
use tidewheel::pipeline::{self, Channel, Handler};

use crate::Frame;
use crate::resp::Resp;

/// Each subscriber, with the name that it listens to.
type Subscriptions = Rc<RefCell<Vec<(Channel<Frame>, Frame)>>>;

/// A server for `PING`, `SUBSCRIBE` and `PUBLISH`.
pub fn pub_sub_server() -> net::Server {
    let subscriptions = Subscriptions::default();
    pipeline::create_server(move || {
        pipeline::from_bytes(Resp::default())
            .handle(Connection(Rc::clone(&subscriptions)))
            .to_bytes(Resp::default())
    })
}

struct Connection(Subscriptions);

impl Handler<Frame> for Connection {
    type Out = Frame;

    fn message(&mut self, client: Channel<Frame>, command: Frame) {
        let word = |text: &str| Frame::BulkString(text.into());
        let Frame::Array(words) = command else { return client.close() };
        let mut subscriptions = self.0.borrow_mut();
        client.write(match &words[..] {
            [verb] if *verb == word("PING") => Frame::SimpleString("PONG".into()),
            [verb, name] if *verb == word("SUBSCRIBE") => {
                subscriptions.push((client, name.clone()));
                Frame::Array(vec![word("subscribe"), name.clone(), Frame::Integer(1)])
            }
            [verb, name, payload] if *verb == word("PUBLISH") => {
                let mut count = 0;
                for (subscriber, _) in subscriptions.iter().filter(|(_, wanted)| wanted == name) {
                    subscriber.write(Frame::Array(vec![
                        word("message"),
                        name.clone(),
                        payload.clone(),
                    ]));
                    count += 1;
                }
                Frame::Integer(count)
            }
            _ => Frame::Error("ERR unknown command".into()),
        });
    }

    /// Broken connections are what a simulation is for.
    fn error(&mut self, client: Channel<Frame>, _: &io::Error) {
        client.socket().destroy();
    }

    fn inactive(&mut self, client: Channel<Frame>) {
        self.0.borrow_mut().retain(|(subscriber, _)| subscriber.socket() != client.socket());
    }
}
