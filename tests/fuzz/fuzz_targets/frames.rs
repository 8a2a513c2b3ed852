#![no_main]

#[expect(dead_code, reason = "each target checks one property")]
#[path = "../http2.rs"]
mod http2;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [split, wire @ ..] = input {
        http2::frames_parse_alike_in_any_split(wire, usize::from(*split) + 1);
    }
});
