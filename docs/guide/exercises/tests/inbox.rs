use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use exercises::inbox::{Inbox, WakeLoop};
use mio::{Events, Poll, Token, Waker};

fn real_loop<T>() -> (Poll, Arc<Inbox<T>>) {
    let poll = Poll::new().unwrap();
    let inbox = Inbox::new(Waker::new(poll.registry(), Token(0)).unwrap());
    (poll, Arc::new(inbox))
}

/// Sleeps in the poll, until a timer that is two seconds away. Returns whether it was woken first.
fn sleep(poll: &mut Poll) -> bool {
    let mut events = Events::with_capacity(1);
    poll.poll(&mut events, Some(Duration::from_secs(2))).unwrap();
    !events.is_empty()
}

#[test]
fn part_1_a_message_ends_the_sleep() {
    let ((mut poll, inbox), began) = (real_loop(), Instant::now());
    let sender = Arc::clone(&inbox);
    thread::spawn(move || {
        thread::sleep(Duration::from_millis(10));
        sender.post("the result").unwrap();
    });
    assert!(
        sleep(&mut poll),
        "Another thread posted its result after 10 ms, but the loop slept for {:.1?}, until its next \
         timer. With no timer it would have slept for ever.\nThe kernel knows nothing of your `Vec`. \
         Call the waker, which makes a descriptor ready.",
        began.elapsed()
    );
    assert_eq!(inbox.take_all(), ["the result"], "Push the message first, and wake afterwards.");
}

struct Counter(Arc<AtomicUsize>);

impl WakeLoop for Counter {
    fn wake(&self) -> io::Result<()> {
        self.0.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }
}

#[test]
fn part_2_a_burst_of_messages_costs_one_system_call() {
    let wakes = Arc::new(AtomicUsize::new(0));
    let inbox = Inbox::new(Counter(Arc::clone(&wakes)));
    for turn in 1..=2 {
        (0..1000).for_each(|number| inbox.post(number).unwrap());
        let wakes = wakes.swap(0, Ordering::Relaxed);
        assert!(
            wakes == 1,
            "Before turn {turn}, 1,000 messages woke the loop {wakes} times, and once is right.\nThe \
             first message has to wake it. Later ones are taken along with the first."
        );
        assert!(inbox.take_all().into_iter().eq(0..1000), "Messages must keep their order.");
    }
}

#[test]
fn part_3_no_wake_up_is_lost_in_a_race() {
    // A wrong inbox needs bad luck to fail, so it gets many chances.
    const MESSAGES: usize = 2_000_000;
    let (mut poll, inbox) = real_loop();
    let sender = Arc::clone(&inbox);
    thread::spawn(move || (0..MESSAGES).for_each(|number| sender.post(number).unwrap()));
    let mut received = 0;
    while received < MESSAGES {
        assert!(
            sleep(&mut poll),
            "After {received} messages the loop slept with more in its inbox.\nDecide whether to wake \
             under the same lock as the push, and wake after the push. Otherwise the loop can empty \
             the inbox between the two."
        );
        received += inbox.take_all().len();
    }
}
