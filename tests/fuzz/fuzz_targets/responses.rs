#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [split, wire @ ..] = input {
        tidewheel_fuzz::response_heads_parse_alike_in_any_split(wire, usize::from(*split) + 1);
    }
});
