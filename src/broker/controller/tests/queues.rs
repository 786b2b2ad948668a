use std::time::{Duration, Instant};

use crate::broker_side::controller::Delivery;
use crate::broker_side::controller::layout::Registration;
use crate::broker_side::controller::queues::SendQueues;

fn life(epoch: i64, port: u16) -> Registration {
    Registration { epoch, ..Registration::new("PLAINTEXT", "host", port, None) }
}

/// Each broker has the requests 1 and 2 waiting.
fn queues(brokers: &[i32]) -> (SendQueues, Instant) {
    let mut queues = SendQueues::new(1);
    brokers.iter().for_each(|id| queues.open(*id, life(10, 1)));
    (1..=2).for_each(|request| queues.push(vec![request; 20], |_| true));
    (queues, Instant::now())
}

/// Brokers and requests.
fn sent(deliveries: &[Delivery]) -> Vec<(i32, u8)> {
    deliveries.iter().map(|delivery| (delivery.ticket.broker, delivery.body()[0])).collect()
}

#[test]
fn a_dead_broker_delays_nobody() {
    let (mut queues, now) = queues(&[1, 2, 3]);
    let first = queues.take_due(now);
    assert_eq!(sent(&first), [(1, 1), (2, 1), (3, 1)]);
    queues.settle(first[1].ticket, false, now);
    queues.settle(first[2].ticket, true, now);
    let second = queues.take_due(now);
    assert_eq!(sent(&second), [(3, 2)]);
    assert!(!queues.has_confirmed(3, queues.mark()));
    queues.settle(second[0].ticket, true, now);
    assert_eq!([1, 2, 3, 4].map(|id| queues.has_confirmed(id, queues.mark())), [false, false, true, false]);
}

#[test]
fn an_unanswered_request_is_sent_again_after_100_ms_until_its_broker_is_gone() {
    let (mut queues, mut now) = queues(&[1]);
    for _ in 0..50 {
        let due = queues.take_due(now);
        assert_eq!((sent(&due), queues.next_retry()), (vec![(1, 1)], None));
        queues.settle(due[0].ticket, false, now);
        assert!(queues.take_due(now + Duration::from_millis(99)).is_empty());
        now += Duration::from_millis(100);
        assert_eq!(queues.next_retry(), Some(now));
    }
    queues.close(1);
    assert!(queues.take_due(now).is_empty() && queues.are_empty() && queues.next_retry().is_none());
}

#[test]
fn a_bounce_discards_the_queue_and_its_late_answers() {
    let (mut queues, now) = queues(&[1]);
    let old = queues.take_due(now);
    queues.open(1, life(11, 1));
    queues.push(vec![3; 20], |_| true);
    let new = queues.take_due(now);
    assert_eq!(sent(&new), [(1, 3)]);
    assert_eq!(new[0].body()[9..17], 11_i64.to_be_bytes());
    queues.settle(old[0].ticket, true, now);
    assert!(!queues.are_empty());
    queues.settle(new[0].ticket, true, now);
    assert!(queues.are_empty());
}

#[test]
fn a_new_address_keeps_the_order_of_requests() {
    let (mut queues, now) = queues(&[1]);
    let first = queues.take_due(now);
    queues.open(1, life(10, 2));
    queues.push(vec![3; 20], |_| true);
    assert_eq!(sent(&queues.take_due(now)), []);
    queues.settle(first[0].ticket, true, now);
    let second = queues.take_due(now);
    assert_eq!((sent(&second), &*second[0].to), (vec![(1, 2)], &life(10, 2)));
}
