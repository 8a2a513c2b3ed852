use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use tempfile::TempDir;
use tidewheel::http::{self, Folder, Request, Response};

use super::{client_of, post_head, serve};
use crate::support::{KIB, MIB, Peer, Record, TestLoop, logged, ms, pattern, secs};

const DATE: &str = "Sun, 09 Sep 2001 01:46:40 GMT";
const EARLIER: &str = "Sun, 09 Sep 2001 01:46:39 GMT";

/// More than the kernel's buffers take from a server whose client does not read.
const HUGE: usize = 24 * MIB;

/// A folder to serve, with room around it for what must not be served.
struct Site {
    _outside: TempDir,
    root: PathBuf,
}

impl Site {
    fn new(files: &[(&str, &[u8])]) -> Self {
        Self::within(env!("CARGO_TARGET_TMPDIR"), files)
    }

    fn within(place: &str, files: &[(&str, &[u8])]) -> Self {
        let outside = tempfile::tempdir_in(place).unwrap();
        let site = Self { root: outside.path().join("site"), _outside: outside };
        fs::create_dir(&site.root).unwrap();
        files.iter().for_each(|(name, contents)| site.write(name, contents));
        // Where file times are coarse, a file's tag is not steady until their clock has moved.
        std::thread::sleep(ms(25));
        site
    }

    /// The file gets [`DATE`] as its time, so that only its contents differ from the last one's.
    fn write(&self, name: &str, contents: &[u8]) {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self.open(name).set_modified(UNIX_EPOCH + secs(1_000_000_000)).unwrap();
    }

    fn open(&self, name: &str) -> File {
        File::options().write(true).open(self.root.join(name)).unwrap()
    }

    #[cfg(unix)]
    fn link(&self, name: &str, target: impl AsRef<Path>) {
        std::os::unix::fs::symlink(target, self.root.join(name)).unwrap();
    }

    fn folder(&self) -> Folder {
        Folder::open(&self.root).unwrap()
    }

    fn client<'a>(&self, event_loop: &'a TestLoop) -> Peer<'a> {
        client_of(event_loop, serving(self.folder()))
    }
}

fn serving(folder: Folder) -> impl Fn(Request, Response) {
    move |req, res| folder.serve(&req, &res)
}

/// Also records each response's status, bytes and error.
fn serving_with_log(folder: Folder, log: &Record) -> impl Fn(Request, Response) + use<> {
    let log = log.clone();
    move |req, res| {
        let log = log.clone();
        res.on_finish(move |end| match &end.error {
            Some(error) => log.push(format!("{:?}", error.kind())),
            None => log.push(format!("{} {}", end.status, end.body_bytes)),
        });
        folder.serve(&req, &res);
    }
}

fn get(target: &str, fields: &[&str]) -> String {
    let fields: String = fields.iter().flat_map(|field| [field, "\r\n"]).collect();
    format!("GET {target} HTTP/1.1\r\nHost: test\r\n{fields}\r\n")
}

#[test]
fn a_folder_that_cannot_be_served_is_named_in_the_error() {
    for path in ["no/such/folder", "Cargo.toml"] {
        let error = Folder::open(path).unwrap_err().to_string();
        assert!(error.starts_with(&format!("cannot serve {path}: ")), "{error}");
    }
}

#[test]
fn files_of_every_size_arrive_whole_and_in_order_when_pipelined() {
    let sizes = [0, 1, 64 * KIB, 64 * KIB + 1, MIB, 7, 5 * MIB + 3, MIB + 1];
    let in_memory = Path::new("/dev/shm").is_dir().then_some("/dev/shm");
    for place in [env!("CARGO_TARGET_TMPDIR")].into_iter().chain(in_memory) {
        let (event_loop, site, log) =
            (TestLoop::new(), Site::within(place, &[]), Record::default());
        let mut client = client_of(&event_loop, serving_with_log(site.folder(), &log));
        sizes.iter().for_each(|size| site.write(&size.to_string(), &pattern(*size)));
        client.send(sizes.map(|size| get(&format!("/{size}"), &[])).concat());
        for size in sizes {
            assert!(client.reply().body == pattern(size), "{size} bytes in {place}");
        }
        event_loop.until(|| log.len() == sizes.len());
        assert_eq!(log.all(), sizes.map(|size| format!("200 {size}")));
    }
}

#[test]
fn head_has_the_fields_of_get_and_other_methods_are_refused() {
    let (event_loop, site) = (TestLoop::new(), Site::new(&[("a.css", &pattern(MIB))]));
    let mut client = site.client(&event_loop);
    let head = client.send(get("/a.css", &["Range: bytes=0-0"]).replace("GET", "HEAD")).head();
    assert_eq!(head.head, client.get("/a.css").head);
    assert_eq!(head.header("content-type"), Some("text/css; charset=utf-8"));
    assert_eq!(head.header("last-modified"), Some(DATE));
    let refusal = client.send(post_head(0, "")).reply();
    assert_eq!((refusal.status, refusal.header("allow")), (405, Some("GET, HEAD")));
}

#[test]
fn conditions_are_judged_in_the_order_of_the_rfc() {
    let (event_loop, site) = (TestLoop::new(), Site::new(&[("a", b"0123456789")]));
    let mut client = site.client(&event_loop);
    let tag = client.get("/a").header("etag").unwrap().to_owned();
    for (fields, status) in [
        ("If-None-Match: TAG", 304),
        ("If-None-Match: \"a,b\", W/TAG", 304),
        ("If-None-Match: \"x\"|If-None-Match: TAG", 304),
        ("If-None-Match: *", 304),
        ("If-None-Match: \"x\"|If-Modified-Since: DATE", 200),
        ("If-Modified-Since: DATE", 304),
        ("If-Modified-Since: Sunday, 09-Sep-01 01:46:41 GMT", 304),
        ("If-Modified-Since: EARLIER", 200),
        ("If-Modified-Since: soon", 200),
        ("If-Match: TAG|If-Unmodified-Since: EARLIER", 200),
        ("If-Match: *", 200),
        ("If-Match: W/TAG", 412),
        ("If-Match: \"x\"|If-None-Match: TAG", 412),
        ("If-Unmodified-Since: EARLIER", 412),
        ("If-Unmodified-Since: DATE", 200),
        ("Range: bytes=99-|If-None-Match: TAG", 304),
        ("Range: bytes=1-|If-Range: TAG", 206),
        ("Range: bytes=1-|If-Range: DATE", 206),
        ("Range: bytes=1-|If-Range: W/TAG", 200),
        ("Range: bytes=99-|If-Range: EARLIER", 200),
    ] {
        let fields = fields.replace("TAG", &tag).replace("DATE", DATE).replace("EARLIER", EARLIER);
        client.send(get("/a", &fields.split('|').collect::<Vec<_>>()));
        let reply = if status == 304 { client.head() } else { client.reply() };
        assert_eq!(reply.status, status, "{fields}");
        assert_eq!(reply.header("etag"), (status != 412).then_some(&*tag), "{fields}");
    }
}

#[test]
fn a_range_is_sent_refused_or_ignored() {
    let (event_loop, site) = (TestLoop::new(), Site::new(&[("a", b"0123456789"), ("none", b"")]));
    let mut client = site.client(&event_loop);
    let many = format!("bytes={}", "0-,".repeat(200));
    for (range, status, place, body) in [
        ("bytes=2-4", 206, Some("bytes 2-4/10"), "234"),
        ("bytes=8-99999999999999999999999", 206, Some("bytes 8-9/10"), "89"),
        ("bytes=-3", 206, Some("bytes 7-9/10"), "789"),
        ("bytes=-30", 206, Some("bytes 0-9/10"), "0123456789"),
        ("bytes=3-5, 1-3, 50-", 206, Some("bytes 1-5/10"), "12345"),
        ("bytes=10-", 416, Some("bytes */10"), "Range Not Satisfiable\n"),
        ("bytes=-0", 416, Some("bytes */10"), "Range Not Satisfiable\n"),
        ("bytes=4-2", 200, None, "0123456789"),
        ("lines=1-2", 200, None, "0123456789"),
        (&many, 200, None, "0123456789"),
    ] {
        let reply = client.send(get("/a", &[&format!("Range: {range}")])).reply();
        let got = (reply.status, reply.header("content-range"), reply.text());
        assert_eq!(got, (status, place, body), "{range}");
    }
    assert_eq!(client.send(get("/none", &["Range: bytes=-5"])).reply().status, 200);
}

#[test]
fn several_ranges_come_as_parts_in_the_order_asked() {
    for length in [100, 9 * MIB] {
        let contents = pattern(length);
        let (event_loop, site) = (TestLoop::new(), Site::new(&[("a.png", &contents)]));
        let mut client = site.client(&event_loop);
        let reply = client.send(get("/a.png", &["Range: bytes=50-,1-2"])).reply();
        let kind = reply.header("content-type").unwrap();
        let boundary = kind.strip_prefix("multipart/byteranges; boundary=").unwrap();
        let mut expected = Vec::new();
        for (first, last) in [(50, length - 1), (1, 2)] {
            write!(expected, "\r\n--{boundary}\r\nContent-Type: image/png\r\n").unwrap();
            write!(expected, "Content-Range: bytes {first}-{last}/{length}\r\n\r\n").unwrap();
            expected.extend(&contents[first..=last]);
        }
        write!(expected, "\r\n--{boundary}--\r\n").unwrap();
        assert!(reply.status == 206 && reply.body == expected);
    }
}

#[test]
fn a_precompressed_sibling_is_sent_if_it_is_accepted_and_current() {
    let files: [(_, &[u8]); _] =
        [("a.css", b"plain"), ("a.css.br", b"br"), ("a.css.zst", b"zstd"), ("a.css.gz", b"gzip")];
    let (event_loop, site) = (TestLoop::new(), Site::new(&files));
    let (mut client, mut tags) = (site.client(&event_loop), std::collections::HashSet::new());
    for (accepted, body) in [
        ("gzip, zstd, br", "br"),
        ("br;q=0, *", "zstd"),
        ("br;q=0.5, gzip", "gzip"),
        ("deflate", "plain"),
    ] {
        let reply = client.send(get("/a.css", &[&format!("Accept-Encoding: {accepted}")])).reply();
        assert_eq!(
            (reply.text(), reply.header("content-encoding").unwrap_or("plain")),
            (body, body)
        );
        assert_eq!(reply.header("content-type"), Some("text/css; charset=utf-8"));
        assert_eq!(reply.header("vary"), Some("Accept-Encoding"));
        assert!(tags.insert(reply.header("etag").unwrap().to_owned()));
    }
    let request = get("/a.css", &["Accept-Encoding: *"]);
    let mut other = client_of(&event_loop, serving(site.folder().precompressed(false)));
    let reply = other.send(&request).reply();
    assert_eq!((reply.text(), reply.header("vary")), ("plain", None));

    fs::write(site.root.join("a.css"), "newer").unwrap();
    assert_eq!(client.send(&request).reply().text(), "newer");
}

#[test]
fn the_options_set_the_prefix_the_index_page_and_caching() {
    let (event_loop, site) = (TestLoop::new(), Site::new(&[("home", b"top"), ("d/home", b"d")]));
    let folder = site.folder().prefix("static/").index_page("home").cache_control("max-age=9");
    let mut client = client_of(&event_loop, serving(folder.clone()));
    let reply = client.get("/static/");
    assert_eq!((reply.text(), reply.header("cache-control")), ("top", Some("max-age=9")));
    assert_eq!(client.get("/static/d/").text(), "d");
    assert_eq!(client.get("/static").header("location"), Some("./static/"));
    assert_eq!(client.get("/static/d?x=1").header("location"), Some("./d/?x=1"));
    for path in ["/home", "/statichome", "/static/home/", "/static/d%2Fhome", "/static/no"] {
        let reply = client.get(path);
        assert_eq!((reply.status, reply.header("cache-control")), (404, None), "{path}");
    }
    let mut client = client_of(&event_loop, serving(folder.index_page(None)));
    assert_eq!([client.get("/static/d").status, client.get("/static/d/").status], [404, 404]);
}

#[test]
fn an_async_handler_can_fall_back_on_a_page_of_its_own() {
    let (event_loop, site) = (TestLoop::new(), Site::new(&[("a", b"a"), ("404.html", b"lost")]));
    let (folder, page) = (site.folder(), site.root.join("404.html"));
    let server = http::create_async_server(move |req, res| {
        let (folder, page) = (folder.clone(), page.clone());
        async move {
            folder.serve_or(&req, &res, |_, res| res.status(404).send_file(page));
            Ok(())
        }
    });
    let mut client = Peer::connect(&event_loop, server.listen("127.0.0.1:0").unwrap().local_addr());
    assert_eq!(client.get("/a").text(), "a");
    let conditional = get("/b", &["If-None-Match: *", "Range: bytes=0-0"]);
    for request in [conditional, get("/.git", &[]), post_head(0, "")] {
        let reply = client.send(request).reply();
        assert_eq!((reply.status, reply.text(), reply.header("etag")), (404, "lost", None));
    }
}

#[test]
fn send_file_keeps_the_handlers_fields_but_not_for_an_error() {
    let (event_loop, site) = (TestLoop::new(), Site::new(&[(".report", b"1,2"), ("d/a", b"")]));
    let root = site.root.clone();
    let mut client = client_of(&event_loop, move |req, res| {
        res.header("Content-Type", "text/csv").header("Content-Disposition", "attachment");
        if req.query().is_some() {
            res.write("early");
        }
        res.send_file(root.join(&req.path()[1..]));
    });
    let reply = client.get("/.report");
    assert_eq!((reply.text(), reply.header("content-type")), ("1,2", Some("text/csv")));
    for path in ["/missing", "/d"] {
        let reply = client.get(path);
        assert_eq!((reply.status, reply.header("content-disposition")), (404, None));
    }
    assert!(client.send(get("/.report?late", &[])).rest().ends_with(b"early\r\n"));
    assert_eq!(logged("too late to send a file"), 1);
}

#[test]
#[cfg(unix)]
fn links_are_followed_only_to_what_could_be_asked_for_by_name() {
    let files: [(_, &[u8]); _] = [
        ("../secret", b"secret"),
        (".git/config", b"secret"),
        ("d/.well-known/a", b"secret"),
        (".well-known/.a", b"secret"),
        (".well-known/a", b"open"),
        ("d/a", b"open"),
    ];
    let (event_loop, site) = (TestLoop::new(), Site::new(&files));
    for (name, target) in [
        ("out", "../secret"),
        ("d/a.gz", "../../secret"),
        ("d/index.html", "../.git/config"),
        ("git", ".git"),
        ("loop", "loop"),
        ("dangling", "nothing"),
        ("device", "/dev/zero"),
        ("in", "d"),
    ] {
        site.link(name, target);
    }
    site.link("absolute", site.root.join("d/a"));
    assert!(
        std::process::Command::new("mkfifo")
            .arg(site.root.join("pipe"))
            .status()
            .unwrap()
            .success()
    );
    let mut client = site.client(&event_loop);
    // The first time round the names are cold, and the second time they are warm.
    for _ in 0..2 {
        for path in ["/.well-known/a", "/d/a", "/in/a", "/absolute"] {
            assert_eq!(client.send(get(path, &["Accept-Encoding: gzip"])).reply().text(), "open");
        }
        let refused = "/out /d/ /git/config /loop /loop/a /dangling /device /pipe /d/.well-known/a \
                       /.well-known/.a /.well-known/../.git/config";
        for path in refused.split(' ').chain([&*"/long".repeat(900)]) {
            assert_eq!(client.get(path).status, 404, "{path}");
        }
    }
    let mut client = client_of(&event_loop, |_, res| res.send_file("/dev/zero"));
    assert_eq!(client.get("/").status, 404);
}

#[test]
#[cfg(target_os = "linux")]
fn a_folder_that_keeps_turning_into_a_link_never_leads_outside() {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    let (event_loop, site) = (TestLoop::new(), Site::new(&[("d/a", b"open"), ("../a", b"secret")]));
    site.link("other", "..");
    site.link("through", "d");
    let (one, other) = (site.root.join("d"), site.root.join("other"));
    let (going_on, stop) = std::sync::mpsc::channel::<()>();
    let swapper = std::thread::spawn(move || {
        while stop.try_recv() == Err(std::sync::mpsc::TryRecvError::Empty) {
            renameat_with(CWD, &one, CWD, &other, RenameFlags::EXCHANGE).unwrap();
            std::thread::yield_now();
        }
    });
    let (mut client, mut counts) = (site.client(&event_loop), [0, 0]);
    event_loop.until(|| {
        for path in ["/d/a", "/through/a"] {
            let reply = client.get(path);
            assert!(reply.status == 404 || reply.text() == "open", "{reply:?}");
            counts[usize::from(reply.status == 404)] += 1;
        }
        counts.iter().all(|count| *count > 100)
    });
    drop(going_on);
    swapper.join().unwrap();
}

#[test]
fn a_rewrite_of_the_same_size_and_time_is_seen_at_once() {
    let (event_loop, site) = (TestLoop::new(), Site::new(&[]));
    let (mut client, mut tag) = (site.client(&event_loop), String::from("\"\""));
    for version in 100..200 {
        fs::write(site.root.join("a"), version.to_string()).unwrap();
        #[cfg(unix)]
        site.open("a").set_modified(UNIX_EPOCH).unwrap();
        let reply = client.send(get("/a", &[&format!("If-None-Match: {tag}")])).reply();
        assert_eq!(reply.text(), version.to_string());
        tag = reply.header("etag").unwrap().to_owned();
    }
    fs::remove_dir_all(&site.root).unwrap();
    assert_eq!(client.get("/a").status, 404);
    site.write("a", b"rebuilt");
    assert_eq!(client.get("/a").text(), "rebuilt");
}

#[test]
#[cfg(unix)]
fn a_folder_that_is_a_link_can_be_pointed_at_a_new_release() {
    let (event_loop, site) = (TestLoop::new(), Site::new(&[(".1/a", b"1"), (".2/a", b"2")]));
    site.link("current", ".1");
    let mut client =
        client_of(&event_loop, serving(Folder::open(site.root.join("current")).unwrap()));
    assert_eq!(client.get("/a").text(), "1");
    site.link("next", ".2");
    fs::rename(site.root.join("next"), site.root.join("current")).unwrap();
    assert_eq!(client.get("/a").text(), "2");
}

#[test]
fn requests_of_one_turn_each_get_their_own_answer_in_their_own_context() {
    static TARGET: tidewheel::ContextKey<String> = tidewheel::ContextKey::new();
    let (event_loop, site) = (TestLoop::new(), Site::new(&[("a", b"012"), ("a.gz", b"gzip")]));
    let folder = site.folder();
    let server = serve(move |req, res| {
        let otherwise = |_, res: Response| res.end(TARGET.get().unwrap());
        TARGET.scope(req.target().to_owned(), || folder.serve_or(&req, &res, otherwise));
    });
    let cases = [
        (get("/a", &[]), "012"),
        (get("/a", &["Range: bytes=1-1"]), "1"),
        (get("/a", &["Accept-Encoding: gzip"]), "gzip"),
        (get("/b?1", &[]), "/b?1"),
        (get("/b?2", &[]), "/b?2"),
    ];
    let mut clients = cases.each_ref().map(|_| Peer::connect(&event_loop, server.local_addr()));
    event_loop.settle();
    clients.iter().zip(&cases).for_each(|(client, case)| _ = client.try_send(case.0.as_bytes()));
    for (client, (_, body)) in clients.iter_mut().zip(cases) {
        assert_eq!(client.reply().text(), body);
    }
}

#[test]
fn a_file_that_is_cut_or_rewritten_on_the_way_never_looks_whole() {
    let changes: [fn(&Path); _] = [
        |path| File::options().write(true).open(path).unwrap().set_len(HUGE as u64 - 1).unwrap(),
        |path| fs::write(path, "").unwrap(),
        |path| fs::write(path, vec![1; HUGE]).unwrap(),
        |path| fs::write(path, vec![1; HUGE + 1]).unwrap(),
    ];
    let event_loop = TestLoop::new();
    for change in changes {
        let site = Site::new(&[("a", &pattern(HUGE))]);
        let mut client = site.client(&event_loop);
        assert_eq!(client.send(get("/a", &[])).head().status, 200);
        change(&site.root.join("a"));
        assert!(client.rest().len() < HUGE);
    }
    assert_eq!(logged("the file was cut or rewritten"), changes.len());
}

#[test]
#[cfg(unix)]
fn a_file_that_grows_and_is_replaced_on_the_way_arrives_as_it_was() {
    let (event_loop, site) = (TestLoop::new(), Site::new(&[("a", &pattern(HUGE)), ("b", b"new")]));
    let mut client = site.client(&event_loop);
    client.send(get("/a", &[])).head();
    File::options().append(true).open(site.root.join("a")).unwrap().write_all(b"more").unwrap();
    fs::rename(site.root.join("b"), site.root.join("a")).unwrap();
    assert!(client.take(HUGE) == pattern(HUGE));
    assert_eq!(client.get("/a").text(), "new");
}

#[test]
fn a_client_that_stops_reading_holds_little_and_is_timed_out() {
    let (event_loop, site) = (TestLoop::new(), Site::new(&[("a", &pattern(HUGE))]));
    let log = Record::default();
    let mut client = client_of(&event_loop, serving_with_log(site.folder(), &log));
    client.send(get("/a", &[])).head();
    event_loop.pass(Duration::ZERO);
    assert!(tidewheel::inspect::memory().backlogs <= 128 * KIB);
    for _ in 0..20 {
        event_loop.pass(secs(10));
    }
    assert_eq!((log.all(), logged("handler failed")), (vec!["TimedOut".to_owned()], 0));
}

#[test]
fn a_client_that_reads_slowly_or_has_finished_sending_gets_it_all() {
    let (event_loop, site) = (TestLoop::new(), Site::new(&[("a", &pattern(HUGE))]));
    let mut client = site.client(&event_loop);
    client.send(get("/a", &[])).half_close().head();
    for piece in pattern(HUGE).chunks(2 * MIB) {
        event_loop.pass(secs(20));
        assert!(client.take(piece.len()) == piece);
    }
    client.expect_close();
}

#[test]
#[cfg(feature = "compression")]
fn a_file_can_be_compressed_as_it_is_sent() {
    for length in [4 * KIB, 3 * MIB] {
        let (event_loop, site) = (TestLoop::new(), Site::new(&[("a.txt", &pattern(length))]));
        let folder = site.folder();
        let mut client = client_of(&event_loop, move |req, res| folder.serve(&req, res.compress()));
        let ask = |field: &str| get("/a.txt", &["Accept-Encoding: gzip", field]);
        let (reply, mut plain) = (client.send(ask("Accept: */*")).reply(), Vec::new());
        std::io::copy(&mut flate2::read::GzDecoder::new(&reply.body[..]), &mut plain).unwrap();
        assert!(plain == pattern(length));

        let tag = reply.header("etag").unwrap();
        assert_eq!(client.send(ask(&format!("If-None-Match: {tag}"))).head().status, 304);
        assert!(client.send(ask("Range: bytes=1-")).reply().body == plain[1..]);
    }
}

#[cfg(feature = "self-signed")]
#[cfg(feature = "fetch")]
#[test]
fn a_large_file_goes_through_tls() {
    use tidewheel::tls::{self, ClientConfig, Identity, ServerConfig};
    let (event_loop, site) = (TestLoop::new(), Site::new(&[("a", &pattern(3 * MIB))]));
    let (identity, certificate) = Identity::self_signed(&["127.0.0.1"]).unwrap();
    let server = http::create_server(serving(site.folder()));
    let address =
        server.listen_tls("127.0.0.1:0", &ServerConfig::new(identity)).unwrap().local_addr();
    let client = tls::connect(address.unwrap(), &ClientConfig::trusting(&certificate).unwrap());
    client.write(get("/a", &["Range: bytes=5-", "Connection: close"]));
    assert!(event_loop.wait(client.bytes()).unwrap().ends_with(&pattern(3 * MIB)[5..]));
}

#[cfg(target_os = "linux")]
mod linux {
    use super::*;
    use crate::support::in_own_process;

    /// A figure of this thread's, which is the loop's, from `/proc`.
    fn counter(name: &str) -> usize {
        let counters = fs::read_to_string("/proc/thread-self/io").unwrap();
        counters.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim().parse().unwrap()
    }

    fn threads() -> usize {
        fs::read_dir("/proc/self/task").unwrap().count()
    }

    fn open_files(site: &Site) -> usize {
        let links = fs::read_dir("/proc/self/fd").unwrap().flatten();
        links
            .flat_map(|link| fs::read_link(link.path()))
            .filter(|to| to.starts_with(&site.root))
            .count()
    }

    #[test]
    fn a_warm_file_starts_no_thread_and_a_large_one_is_not_copied() {
        if !in_own_process() {
            return;
        }
        let site = Site::within("/dev/shm", &[("small", b"small"), ("large", &pattern(HUGE))]);
        let (event_loop, threads_before) = (TestLoop::new(), threads());
        let (mut client, written_before) = (site.client(&event_loop), counter("wchar:"));
        assert_eq!(client.get("/small").text(), "small");
        assert_eq!(client.get("/large").body.len(), HUGE);
        assert_eq!(threads(), threads_before);
        // The kernel counts `sendfile` here, and not `send`.
        assert!(counter("wchar:") - written_before >= HUGE);
    }

    #[test]
    fn a_cold_file_arrives_whole() {
        let files: [(_, &[u8]); _] = [("small", &pattern(9 * KIB)), ("large", &pattern(HUGE))];
        let (event_loop, site) = (TestLoop::new(), Site::new(&files));
        let mut client = site.client(&event_loop);
        for (name, contents) in files {
            site.open(name).sync_all().unwrap();
            rustix::fs::fadvise(site.open(name), 0, None, rustix::fs::Advice::DontNeed).unwrap();
            assert!(client.get(&format!("/{name}")).body == contents);
        }
    }

    #[test]
    #[allow(unsafe_code, reason = "std cannot restore a signal's default action")]
    fn a_program_that_sigpipe_would_end_copies_its_files() {
        if !in_own_process() {
            return;
        }
        // SAFETY: no handler is installed, and nothing else runs in this process.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        let (event_loop, site) = (TestLoop::new(), Site::new(&[("a", &pattern(HUGE))]));
        let (mut client, written_before) = (site.client(&event_loop), counter("wchar:"));
        client.send(get("/a", &[])).head();
        event_loop.until(|| tidewheel::inspect::memory().backlogs > 0);
        event_loop.settle();
        assert!(tidewheel::inspect::memory().backlogs <= 128 * KIB);
        assert!(client.take(HUGE) == pattern(HUGE));
        assert!(counter("wchar:") - written_before < MIB);
    }

    #[test]
    fn a_client_that_leaves_frees_its_file_and_logs_no_failure() {
        let (event_loop, site) = (TestLoop::new(), Site::new(&[("a", &pattern(HUGE))]));
        let log = Record::default();
        let server = serve(serving_with_log(site.folder(), &log));
        for turns in 0..12 {
            let mut client = Peer::connect(&event_loop, server.local_addr());
            client.send(get("/a", &[])).head();
            (0..turns).for_each(|_| _ = event_loop.step());
            assert_eq!(open_files(&site), 1);
            if turns % 2 == 0 {
                client.reset()
            } else {
                drop(client)
            }
            event_loop.until(|| log.len() > turns && open_files(&site) == 0);
        }
        assert_eq!(logged("failed") + logged("dropped"), 0);
        server.close();
        event_loop.finish();
    }

    #[test]
    fn large_files_get_only_half_of_the_descriptors() {
        if !in_own_process() {
            return;
        }
        let (event_loop, site) = (TestLoop::new(), Site::new(&[("a", &pattern(HUGE)), ("b", b"")]));
        let server = serve(serving(site.folder()));
        // The connections get numbers above the coming limit, and so do not count towards it.
        let low_numbers: Vec<_> = (0..32).map(|_| File::open("/dev/null").unwrap()).collect();
        let clients = [(); 17].map(|()| Peer::connect(&event_loop, server.local_addr()));
        event_loop.until(|| server.connections() == clients.len());
        drop(low_numbers);
        rlimit::Resource::NOFILE.set(32, 32).unwrap();

        let [mut last, mut holders @ ..] = clients;
        for client in &mut holders {
            assert_eq!(client.send(get("/a", &[])).head().status, 200);
        }
        assert_eq!([last.get("/a").status, last.get("/b").status], [503, 200]);
        drop(holders);
        event_loop.until(|| open_files(&site) == 0);
        assert_eq!(last.get("/a").status, 200);
    }

    #[test]
    fn with_no_descriptor_left_the_answer_is_503() {
        if !in_own_process() {
            return;
        }
        let (event_loop, site) = (TestLoop::new(), Site::new(&[("a", b"a")]));
        let mut client = site.client(&event_loop);
        assert_eq!(client.get("/a").status, 200);
        rlimit::Resource::NOFILE.set(64, 64).unwrap();
        let all: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
        assert_eq!(client.get("/a").status, 503);
        drop(all);
        assert_eq!(client.get("/a").status, 200);
    }
}
