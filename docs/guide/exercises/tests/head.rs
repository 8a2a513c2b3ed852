use exercises::head::{BadHead, HeadReader, MAX_HEAD_BYTES};

const REQUEST: &str = "GET /tide HTTP/1.1\r\nHost: example.com\r\n\r\n";

/// Feeds one reader `wire` in pieces of `size` bytes, and returns the path of each head.
fn paths(wire: &str, size: usize) -> Result<Vec<String>, BadHead> {
    let (mut reader, mut paths) = (HeadReader::default(), Vec::new());
    for mut piece in wire.as_bytes().chunks(size) {
        while !piece.is_empty() {
            let before = piece.len();
            paths.extend(reader.feed(&mut piece)?.map(|head| head.path));
            assert!(piece.len() < before, "`feed` has to take the bytes that it uses off `input`.");
        }
    }
    Ok(paths)
}

#[test]
fn part_1_a_head_may_be_cut_anywhere() {
    for size in 1..=REQUEST.len() {
        let result = paths(REQUEST, size);
        assert!(
            result == Ok(vec!["/tide".into()]),
            "A good request arrived {size} byte(s) at a time, and the result was {result:?}.\nTCP \
             may cut the bytes anywhere, even inside the final \\r\\n\\r\\n. Keep what has come, and \
             return `Ok(None)` until the blank line is there."
        );
    }
}

#[test]
fn part_2_the_bytes_behind_a_head_are_left_alone() {
    let wire = format!("{REQUEST}the body");
    let mut input = wire.as_bytes();
    let result = HeadReader::default().feed(&mut input);
    let left = String::from_utf8_lossy(input);
    assert!(
        matches!(result, Ok(Some(_))) && left == "the body",
        "One read held a head and \"the body\". The result was {result:?}, and {left:?} was left.\n\
         Stop at the blank line: what follows is the body or the next request."
    );
}

#[test]
fn part_3_one_reader_reads_one_head_after_another() {
    let wire = format!("{REQUEST}GET /next HTTP/1.1\r\n\r\n");
    for size in 1..=wire.len() {
        assert_eq!(
            paths(&wire, size),
            Ok(vec!["/tide".into(), "/next".into()]),
            "\nTwo requests arrived {size} byte(s) at a time. After a head, start again from nothing."
        );
    }
    assert_eq!(paths("nonsense\r\n\r\n", 1), Err(BadHead::Malformed), "`parse` refuses this.");
}

#[test]
fn part_4_a_head_has_a_limit() {
    let head = |length: usize| format!("GET /{} HTTP/1.1\r\n\r\n", "a".repeat(length - 18));
    for size in [1, 1000, usize::MAX] {
        for wire in ["a".repeat(MAX_HEAD_BYTES), head(MAX_HEAD_BYTES + 1)] {
            assert_eq!(
                paths(&wire, size).map(|paths| paths.len()),
                Err(BadHead::TooLarge),
                "\n{MAX_HEAD_BYTES} bytes came with no end to the head. A reader that goes on \
                 gathering lets one client fill the server's memory."
            );
        }
        assert_eq!(
            paths(&(head(MAX_HEAD_BYTES) + REQUEST), size).map(|paths| paths.len()),
            Ok(2),
            "\nA head of exactly the limit is allowed, and the bytes behind it do not count."
        );
    }
}
