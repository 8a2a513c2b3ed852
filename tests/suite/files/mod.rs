#[cfg(all(unix, feature = "watch"))]
mod dev_server;
#[cfg(unix)]
mod operations;
#[cfg(all(target_os = "linux", feature = "watch"))]
mod watching;

use std::io::ErrorKind;

use tidewheel::fs;

use crate::net::{close_error, pair};
use crate::support::allocator::growth_from_now;
use crate::support::{MIB, TestLoop, pattern};

#[test]
fn the_operations_work_together() {
    let (event_loop, folder) = (TestLoop::new(), tempfile::tempdir().unwrap());
    let inner = folder.path().join("a/é b");
    let work = async {
        fs::create_dir_all(&inner).await?;
        fs::write(inner.join("draft"), "one").await?;
        fs::append(inner.join("draft"), b" two").await?;
        fs::append(inner.join("a new one"), "").await?;
        fs::rename(inner.join("draft"), inner.join("final")).await?;
        assert_eq!(fs::read(inner.join("final")).await?, b"one two");
        assert_eq!(fs::metadata(inner.join("final")).await?.len(), 7);
        let entries = fs::read_dir(&inner).await?;
        assert_eq!(
            entries.iter().map(|entry| entry.file_name()).collect::<Vec<_>>(),
            ["a new one", "final"]
        );
        assert_eq!(fs::remove(&inner).await.unwrap_err().kind(), ErrorKind::DirectoryNotEmpty);
        for entry in entries {
            fs::remove(entry.path()).await?;
        }
        fs::remove(&inner).await
    };
    event_loop.block_on(work).unwrap().unwrap();
    assert!(!inner.exists());
}

#[test]
fn an_error_names_the_path() {
    let (event_loop, folder) = (TestLoop::new(), tempfile::tempdir().unwrap());
    let missing = folder.path().join("missing/file");
    let errors = [
        fs::read(&missing).map(Result::err),
        fs::write(&missing, "").map(Result::err),
        fs::append(&missing, "").map(Result::err),
        fs::metadata(&missing).map(Result::err),
        fs::read_dir(&missing).map(Result::err),
        fs::rename(&missing, "elsewhere").map(Result::err),
        fs::remove(&missing).map(Result::err),
        fs::open(&missing, fs::Access::Create).map(Result::err),
        fs::replace(&missing, "").map(Result::err),
        fs::copy(&missing, "elsewhere").map(Result::err),
        fs::copy_all(folder.path(), &missing).map(Result::err),
        fs::symlink("elsewhere", &missing).map(Result::err),
        fs::hard_link(&missing, "elsewhere").map(Result::err),
        fs::read_link(&missing).map(Result::err),
        fs::canonicalize(&missing).map(Result::err),
        fs::symlink_metadata(&missing).map(Result::err),
        fs::read_stream(&missing).bytes_up_to(1).map(Result::err),
        fs::stream_from(&b"x"[..], "bytes").pipe(fs::write_stream(&missing)).map(Result::err),
    ];
    for error in errors {
        let error = event_loop.wait(error).unwrap();
        assert!(
            error.kind() == ErrorKind::NotFound
                && error.to_string().contains(missing.to_str().unwrap()),
            "{error}"
        );
    }
    let unreadable = event_loop.wait(fs::read_stream(folder.path()).bytes_up_to(1)).unwrap_err();
    assert!(unreadable.to_string().contains(folder.path().to_str().unwrap()));
}

#[test]
fn a_copy_is_on_disk_when_its_pipe_resolves() {
    let (event_loop, folder) = (TestLoop::new(), tempfile::tempdir().unwrap());
    let (from, to) = (folder.path().join("from"), folder.path().join("to"));
    for length in [0, 1, 5 * MIB + 1] {
        std::fs::write(&from, pattern(length)).unwrap();
        let copied =
            event_loop.block_on(fs::read_stream(&from).pipe(fs::write_stream(&to))).unwrap();
        assert_eq!(copied.unwrap(), length as u64);
        assert!(std::fs::read(&to).unwrap() == pattern(length));
    }
}

#[test]
fn writes_keep_their_order_and_finish_even_without_an_end() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log");
    std::fs::write(&path, "old\n").unwrap();
    tidewheel::run(|| {
        let log = fs::append_stream(&path);
        (0..100_000).for_each(|line| _ = log.write(format!("{line}\n")));
        fs::read_stream(&path); // Never read, and so no reason to stay.
        Ok(())
    })
    .unwrap();
    let lines: String = (0..100_000).map(|line| format!("{line}\n")).collect();
    assert!(std::fs::read_to_string(path).unwrap() == format!("old\n{lines}"));
}

#[test]
fn a_slow_reader_stops_the_reading() {
    let event_loop = TestLoop::new();
    let ((socket, mut peer), growth) = (pair(&event_loop), growth_from_now());
    let endless = fs::stream_from(std::io::repeat(7), "sevens");
    endless.pipe(socket);
    for _ in 0..300 {
        assert!(peer.take(MIB / 8).iter().all(|byte| *byte == 7));
        event_loop.settle();
        assert!(socket.queued_bytes() < MIB && growth() < 2 * MIB);
    }
    peer.reset();
    event_loop.finish();
    assert!(endless.is_closed());
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_an_error_and_not_a_quiet_end() {
    let event_loop = TestLoop::new();
    let file = fs::write_stream("/dev/full");
    let error = close_error(file);
    file.write("x");
    file.end();
    event_loop.run().unwrap();
    assert!(error.take().contains("cannot write /dev/full: No space left"));
}
