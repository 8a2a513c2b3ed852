//! Open files, replacing, copying, removing, links and permissions.

use std::fs::Permissions;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use tidewheel::fs::{self, Access};

use crate::support::{MIB, TestLoop, in_own_process, logged, pattern};

fn in_a_folder(work: impl AsyncFnOnce(&Path) -> io::Result<()>) {
    let (event_loop, folder) = (TestLoop::new(), tempfile::tempdir().unwrap());
    event_loop.block_on(work(folder.path())).unwrap().unwrap();
}

fn mode(path: impl AsRef<Path>) -> u32 {
    path.as_ref().metadata().unwrap().permissions().mode() & 0o7777
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: io::Result<T>, reason: &str) {
    let error = result.unwrap_err();
    assert!(
        error.kind() == ErrorKind::InvalidInput && error.to_string().contains(reason),
        "{error}"
    );
}

#[test]
fn an_open_file_is_read_and_written_at_offsets() {
    in_a_folder(async |folder| {
        let file = fs::open(folder.join("table"), Access::CreateNew).await?;
        file.write_at(4, "tide").await?;
        file.write_at(0, "hi").await?;
        file.append("s").await?;
        file.sync_data().await?;
        assert_eq!(file.read_at(0, usize::MAX).await?, b"hi\0\0tides");
        assert_eq!(file.read_at(5, 2).await?, b"id");
        assert_eq!(file.read_at(99, 2).await?, b"");
        file.set_len(2).await?;
        file.set_permissions(Permissions::from_mode(0o600)).await?;
        file.sync().await?;
        assert_eq!((file.metadata().await?.len(), mode(folder.join("table"))), (2, 0o600));
        file.clone().close().await?;
        assert_refused(file.read_at(0, 1).await, "table: it is closed");
        file.close().await?;
        fs::open(folder, Access::Read).await?.sync().await
    });
}

#[test]
fn each_access_does_what_it_says() {
    in_a_folder(async |folder| {
        let path = folder.join("file");
        let refusal = async |access| fs::open(&path, access).await.unwrap_err().kind();
        assert_eq!(refusal(Access::Read).await, ErrorKind::NotFound);
        assert_eq!(refusal(Access::Update).await, ErrorKind::NotFound);
        fs::open(&path, Access::Append).await?.append("abc").await?;
        assert_eq!(refusal(Access::CreateNew).await, ErrorKind::AlreadyExists);
        fs::open(&path, Access::Update).await?.write_at(0, "A").await?;
        fs::open(&path, Access::Create).await?.write_at(1, "B").await?;
        assert_refused(fs::open(&path, Access::Append).await?.write_at(0, "x").await, "`append`");
        assert_refused(fs::open(&path, Access::Read).await?.append("x").await, "Access::Read");
        assert_eq!(fs::read(&path).await?, b"ABc");
        assert_eq!(fs::open(&path, Access::Truncate).await?.read_at(0, 9).await?, b"");
        Ok(())
    });
}

#[test]
fn the_operations_on_one_file_keep_their_order_and_finish_after_a_stop() {
    let folder = tempfile::tempdir().unwrap();
    let (path, copy) = (folder.path().join("log"), folder.path().join("replaced"));
    tidewheel::run(|| {
        fs::open(&path, Access::Create).then(move |file| {
            let file = file.unwrap();
            for line in 0..5000 {
                file.append(format!("{line}\n"));
                file.write_at(0, format!("{}", line % 10));
            }
            fs::replace(copy, pattern(8 * MIB));
            tidewheel::set_immediate(move || drop(file)); // So it is dropped as the loop ends.
            tidewheel::stop();
        });
        Ok(())
    })
    .unwrap();
    let lines: String = (1..5000).map(|line| format!("{line}\n")).collect();
    assert!(std::fs::read_to_string(path).unwrap() == format!("9\n{lines}"));
    assert!(std::fs::read(folder.path().join("replaced")).unwrap() == pattern(8 * MIB));
}

#[test]
#[cfg(target_os = "linux")]
fn a_dropped_file_is_closed_and_a_failure_that_nobody_takes_is_logged() {
    if in_own_process() {
        let event_loop = TestLoop::new();
        let descriptors = || std::fs::read_dir("/proc/self/fd").unwrap().count();
        let open = || event_loop.wait(fs::open("/dev/full", Access::Update)).unwrap();
        let (outliving, before) = (open(), descriptors());
        open().write_at(0, "x");
        event_loop.finish();
        assert_eq!((descriptors(), logged("cannot write /dev/full: No space")), (before, 1));
        drop(event_loop);
        let late = outliving.sync();
        assert_refused(TestLoop::new().wait(late), "its loop has ended");
    }
}

#[test]
fn a_reader_never_finds_a_replaced_file_half_written() {
    in_a_folder(async |folder| {
        let path = folder.join("state");
        fs::replace(&path, vec![0; MIB]).await?;
        for round in 1..10 {
            let writes = [0, 100].map(|offset| fs::replace(&path, vec![round + offset; MIB]));
            for _ in 0..5 {
                let bytes = fs::read(&path).await?;
                assert!(bytes == vec![bytes[0]; MIB]);
            }
            tidewheel::Promise::all(writes).await.into_iter().collect::<io::Result<()>>()?;
        }
        assert_eq!(fs::read_dir(folder).await?.len(), 1, "no draft is left");
        Ok(())
    });
}

#[test]
fn replacing_keeps_permissions_and_links() {
    in_a_folder(async |folder| {
        let (link, real) = (folder.join("link"), folder.join("n".repeat(255)));
        fs::symlink(real.file_name().unwrap(), &link).await?;
        fs::replace(&link, "first").await?;
        fs::set_permissions(&link, Permissions::from_mode(0o750)).await?;
        fs::hard_link(&real, folder.join("hard")).await?;
        fs::replace(&link, "second").await?;
        assert_eq!((fs::read_to_string(&real).await?, mode(&real)), ("second".into(), 0o750));
        assert_eq!(fs::read(folder.join("hard")).await?, b"first");
        assert!(fs::symlink_metadata(&link).await?.is_symlink());
        assert_eq!(fs::read_link(&link).await?, real.file_name().unwrap());
        assert_eq!(fs::canonicalize(&link).await?, real.canonicalize()?);
        assert_refused(fs::replace(folder, "").await, "not a regular file");
        Ok(())
    });
}

#[test]
fn a_copy_never_harms_its_source_or_what_lies_outside() {
    in_a_folder(async |folder| {
        let at = |path| folder.join(path);
        fs::create_dir_all(at("from/inner")).await?;
        fs::write(at("from/inner/run"), "script").await?;
        fs::set_permissions(at("from/inner/run"), Permissions::from_mode(0o751)).await?;
        fs::set_permissions(at("from/inner"), Permissions::from_mode(0o750)).await?;
        fs::symlink("inner/run", at("from/link")).await?;
        assert_refused(fs::copy(at("from/link"), at("from/inner/run")).await, "the same file");
        assert_refused(fs::copy(at("from"), at("to")).await, "not a regular file");
        assert_refused(fs::copy_all(at("from"), at("from/inner/to")).await, "into itself");

        fs::copy_all(at("from"), at("to")).await?;
        assert_eq!((mode(at("to/inner")), mode(at("to/inner/run"))), (0o750, 0o751));
        fs::write(at("outside"), "mine").await?;
        fs::remove(at("to/inner/run")).await?;
        fs::symlink(at("outside"), at("to/inner/run")).await?;
        fs::copy_all(at("from"), at("to")).await?;
        fs::copy(at("to/link"), at("single")).await?;
        assert_eq!(fs::read_link(at("to/link")).await?, Path::new("inner/run"));
        assert_eq!(fs::read(at("single")).await?, b"script");
        assert_eq!(fs::read(at("outside")).await?, b"mine");
        Ok(())
    });
}

#[test]
fn removing_a_tree_follows_no_link() {
    in_a_folder(async |folder| {
        let at = |path| folder.join(path);
        fs::create_dir_all(at("tree/a/b")).await?;
        fs::create_dir_all(at("kept/inner")).await?;
        symlink(at("kept"), at("tree/a/link"))?;
        symlink(at("kept"), at("link"))?;
        assert_refused(fs::remove_all(at("kept/inner/..")).await, "does not end in a name");
        for path in ["tree", "tree", "link/"] {
            fs::remove_all(at(path)).await?;
        }
        assert!(fs::read_dir(folder).await?.len() == 1 && at("kept/inner").exists());
        Ok(())
    });
}
