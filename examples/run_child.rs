//! Runs a program, feeds it this one's input, and labels each line that it prints. Unix only.
//!
//!     cargo run --example run_child -- PROGRAM [ARGUMENT ...]
//!
//! Try `sort` and type some lines, ending with Ctrl-D. Or try `sh -c '(sleep 1; echo late) &'`, to
//! see that exit and close are different events.

#[cfg(unix)]
fn main() -> std::io::Result<()> {
    use std::process::{Command, Stdio};
    use tidewheel::process;

    let mut words = std::env::args_os().skip(1);
    let mut command = Command::new(words.next().unwrap_or_else(|| "sort".into()));
    command.args(words).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());

    tidewheel::run(|| {
        let child = process::spawn(&mut command)?;
        if let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin(), child.stdout(), child.stderr())
        {
            // When the child exits, its input closes, and the pipe then closes ours.
            process::stdin().pipe(stdin);
            stdout.on_line(|line| println!("out: {}", line.text()));
            stderr.on_line(|line| println!("err: {}", line.text()));
        }
        child.on_exit(|status| {
            println!(
                "exited: {}",
                status.map_or_else(|error| error.to_string(), |status| status.to_string())
            )
        });
        child.on_close(|_| println!("closed"));
        Ok(())
    })
}

#[cfg(not(unix))]
fn main() {
    eprintln!("this example needs Unix");
}
