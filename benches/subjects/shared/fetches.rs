//! What a benchmark of a client is to do. Its command line is `NAME ADDRESS BYTES LANES EACH`.

/// `lanes` tasks each fetch `url` `each` times, one after another.
pub struct Fetches {
    pub url: String,
    pub expected: Vec<u8>,
    pub lanes: usize,
    pub each: usize,
}

impl Fetches {
    /// It lasts as long as the program, so that any task can borrow it.
    pub fn from_args() -> &'static Self {
        let args: Vec<_> = std::env::args().collect();
        let [bytes, lanes, each] = [2, 3, 4].map(|n| args[n].parse().expect("a number"));
        let url = format!("http://{}/whole/{bytes}", args[1]);
        Box::leak(Box::new(Self { url, expected: super::bodies::pattern(bytes), lanes, each }))
    }
}
