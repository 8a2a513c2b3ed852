//! The HTTP/2 server, against a client that is written out frame by frame.

use crate::http::{client_of, hello};
use crate::support::TestLoop;

#[test]
fn a_client_that_begins_with_the_preface_gets_settings() {
    let event_loop = TestLoop::new();
    let mut client = client_of(&event_loop, hello);
    tidewheel::http::h2::PREFACE.chunks(5).for_each(|piece| {
        client.send(piece);
        event_loop.settle();
    });
    assert_eq!(client.take(9)[3], 4);
}
