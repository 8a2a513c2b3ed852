//! HTTP as pipeline stages: the same [`h1`](super::h1) as the server, with whole messages.
//!
//! Streaming bodies, and time limits beyond the pipeline's idle stage, are the server's business.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::rc::Rc;

use super::Limits;
use super::date::DateCache;
use super::h1::{
    BodyDecoder, CONTINUE, Circumstances, HeadReader, Malformed, Misuse, RequestHead,
    ResponseWriter,
};
use super::message::reply::Reply;
use crate::pipeline::{FrameDecoder, FrameEncoder};
use crate::stream::collect::too_large;

/// The first and last stages for one connection. They come as a pair, because how a response is
/// framed depends on its request. Write one response for each request, in order.
pub fn pair() -> (RequestDecoder, ResponseEncoder) {
    pair_with(Limits::default())
}

/// [`pair`] with other values for `head` and `max_body`.
pub fn pair_with(limits: Limits) -> (RequestDecoder, ResponseEncoder) {
    let shared = Rc::<RefCell<Shared>>::default();
    let decoder = RequestDecoder {
        shared: Rc::clone(&shared),
        limits,
        reader: HeadReader::default(),
        current: None,
        reply: None,
        finished: false,
    };
    (decoder, ResponseEncoder(shared))
}

/// A request, with all of its body.
#[derive(Debug)]
pub struct WholeRequest {
    /// Its method, target and fields.
    pub head: Rc<RequestHead>,
    /// Its body.
    pub body: Vec<u8>,
}

/// A response, with all of its body.
#[derive(Debug)]
#[must_use]
pub struct WholeResponse {
    reply: Result<Reply, Misuse>,
    body: Vec<u8>,
}

impl WholeResponse {
    /// A response with no fields yet.
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        let mut reply = Reply::default();
        Self { reply: reply.set_status(status).map(|()| reply), body: body.into() }
    }

    /// Adds a field. An invalid one is an error when the response is written.
    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.reply = self.reply.and_then(|mut it| it.fields.set(name, value.as_ref()).map(|()| it));
        self
    }
}

#[derive(Default)]
struct Shared {
    unanswered: VecDeque<Rc<RequestHead>>,
    writer: ResponseWriter,
    date: DateCache,
    finished: bool,
}

impl Shared {
    fn write(
        &mut self,
        request: &RequestHead,
        response: WholeResponse,
        output: &mut Vec<u8>,
    ) -> Result<(), Misuse> {
        let (mut reply, length, writer) = (response.reply?, response.body.len(), &mut self.writer);
        reply.admit(request, length, true)?;
        writer.begin(
            &reply,
            Circumstances { request, date_line: &self.date.line(), may_keep_alive: true },
        );
        self.finished = !writer.keep_alive();
        let frame = writer.frame(&reply, length, true);
        for part in
            [frame.before, if frame.carries_piece { &response.body } else { &[] }, frame.after]
        {
            output.extend_from_slice(part);
        }
        Ok(())
    }
}

/// Bytes to [`WholeRequest`]s. It answers `100-continue`, and a bad request, by itself.
pub struct RequestDecoder {
    shared: Rc<RefCell<Shared>>,
    limits: Limits,
    reader: HeadReader,
    current: Option<(RequestHead, BodyDecoder, Vec<u8>)>,
    reply: Option<Vec<u8>>,
    /// The client has said that there is no further request.
    finished: bool,
}

impl RequestDecoder {
    fn read(&mut self, input: &mut &[u8]) -> Result<Option<WholeRequest>, (u16, io::Error)> {
        let refuse = |malformed: Malformed| (malformed.status(), malformed.into());
        if self.current.is_none() {
            let mut head = RequestHead::default();
            if !self.reader.read_request(input, self.limits.head, &mut head).map_err(refuse)? {
                return Ok(None);
            }
            if head.expects_continue() {
                self.reply_if_its_turn(CONTINUE.to_vec());
            }
            let decoder = BodyDecoder::new(head.framing());
            self.current = Some((head, decoder, Vec::new()));
        }
        while let Some((_, decoder, body)) = &mut self.current
            && !decoder.is_done()
        {
            let piece = decoder.decode(input, self.limits.head).map_err(refuse)?;
            if decoder.remaining().unwrap_or(0).saturating_add((body.len() + piece.len()) as u64)
                > self.limits.max_body as u64
            {
                return Err((413, too_large(self.limits.max_body)));
            }
            body.extend_from_slice(piece);
            if input.is_empty() {
                break;
            }
        }
        Ok(self.current.take_if(|(_, decoder, _)| decoder.is_done()).map(|(head, _, body)| {
            let head = Rc::new(head);
            self.finished = !head.keep_alive();
            self.shared.borrow_mut().unanswered.push_back(Rc::clone(&head));
            WholeRequest { head, body }
        }))
    }

    /// Ahead of an earlier request's response, it would be taken for that.
    fn reply_if_its_turn(&mut self, reply: Vec<u8>) {
        self.reply = self.shared.borrow().unanswered.is_empty().then_some(reply);
    }
}

impl FrameDecoder for RequestDecoder {
    type Out = WholeRequest;

    fn decode(&mut self, input: &mut &[u8]) -> io::Result<Option<WholeRequest>> {
        if self.finished {
            *input = &[];
            return Ok(None);
        }
        self.read(input).map_err(|(status, error)| {
            let (mut reply, mut wire) = (Reply::default(), Vec::new());
            let refusal =
                WholeResponse { body: reply.refuse(status, &error).into(), reply: Ok(reply) };
            let written =
                self.shared.borrow_mut().write(&RequestHead::default(), refusal, &mut wire);
            written.expect("a refusal is valid");
            self.reply_if_its_turn(wire);
            error
        })
    }

    fn finish(&mut self) -> io::Result<Option<WholeRequest>> {
        if self.current.is_some() || self.reader.has_begun() {
            Err(Malformed::Truncated.into())
        } else {
            Ok(None)
        }
    }

    fn take_buffered(&mut self) -> Vec<u8> {
        self.reader.take_gathered()
    }

    fn take_reply(&mut self) -> Option<Vec<u8>> {
        self.reply.take()
    }
}

/// [`WholeResponse`]s to bytes. It ends the connection when HTTP says to.
pub struct ResponseEncoder(Rc<RefCell<Shared>>);

impl FrameEncoder<WholeResponse> for ResponseEncoder {
    fn encode(&mut self, response: WholeResponse, output: &mut Vec<u8>) -> io::Result<()> {
        let mut shared = self.0.borrow_mut();
        let request = shared
            .unanswered
            .pop_front()
            .ok_or_else(|| io::Error::other("a response was written, but no request is waiting"))?;
        shared
            .write(&request, response, output)
            .map_err(|misuse| io::Error::new(io::ErrorKind::InvalidInput, misuse))
    }

    fn is_finished(&self) -> bool {
        self.0.borrow().finished
    }
}
