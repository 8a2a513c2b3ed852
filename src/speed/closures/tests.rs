use std::cell::RefCell;
use std::panic::Location;
use std::sync::mpsc;

use super::*;

#[test]
fn a_callback_is_called_or_dropped_once_and_may_add_to_its_own_page() {
    fn count_down(from: u32, seen: Rc<RefCell<Vec<u32>>>) -> Callback {
        Callback::new(Location::caller(), move || {
            seen.borrow_mut().push(from);
            let next = count_down(from.saturating_sub(1), seen);
            if from > 0 { next.call() } else { drop(next) }
        })
    }
    let seen = Rc::default();
    count_down(2, Rc::clone(&seen)).call();
    assert_eq!((seen.take(), Rc::strong_count(&seen)), (vec![2, 1, 0], 1));
}

#[test]
fn a_queue_keeps_its_order_and_its_origins_across_threads() {
    let (origins, (sender, received)) = ([Location::caller(), Location::caller()], mpsc::channel());
    let fill = move || {
        let mut queue = SendQueue::default();
        for number in 0..10_000 {
            let (sender, origin) = (sender.clone(), origins[number / 100 % 2]);
            match number % 30 {
                0 => queue.push(origin, move || sender.send(number).unwrap()),
                _ => queue.push(origin, move || _ = sender.send(number)),
            }
        }
        queue
    };
    let mut queue = Queue::default();
    queue.append(std::thread::spawn(fill).join().unwrap());
    for (number, mut callback) in std::iter::from_fn(|| queue.pop()).enumerate() {
        assert_eq!(callback.origin, origins[number / 100 % 2]);
        callback.call();
    }
    assert!(received.try_iter().eq(0..10_000));
}

#[test]
fn a_queue_finds_a_closure_by_its_number_and_stops_at_the_end_that_it_is_given() {
    let (mut queue, held, origin) = (Queue::default(), Rc::new(()), Location::caller());
    let push = |queue: &mut Queue| {
        let (held, large) = (Rc::clone(&held), [0_u8; 2 * LARGEST_CLOSURE]);
        queue.push(origin, move || drop((held, large)))
    };
    let numbers: Vec<_> = (0..200).map(|_| push(&mut queue)).collect();
    let (end, late) = (queue.end(), push(&mut queue));
    for number in numbers.iter().step_by(2) {
        assert!(queue.remove(*number).is_some() && !queue.contains(*number));
    }
    assert_eq!(Rc::strong_count(&held), 1 + 101);
    let popped = std::iter::from_fn(|| queue.pop_before(end)).map(|(number, _)| number);
    assert!(popped.eq(numbers.into_iter().skip(1).step_by(2)));
    assert_eq!(queue.iter().collect::<Vec<_>>(), [(late, origin)]);
}
