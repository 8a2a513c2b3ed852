//! A file, a signal and a child process all become events on the loop. Unix only.
//!
//!     cargo run --example not_sockets

#[cfg(unix)]
fn main() -> std::io::Result<()> {
    use std::process::{Command, Stdio};
    use tidewheel::process::{self, Signal, on_signal};

    const SCRIPT: &str = "
        read first_line            # Waits until we have read the file.
        kill -USR1 $PPID           # Sends us a signal.
        read second_line           # Waits until we have heard it.
        (sleep 1; echo goodbye) &  # Leaves a job behind, and exits at once.
    ";
    let mut shell = Command::new("sh");
    shell.args(["-c", SCRIPT]).stdin(Stdio::piped()).stdout(Stdio::piped());

    tidewheel::run(|| {
        let child = process::spawn(&mut shell)?;
        let (input, output) = child.stdin().zip(child.stdout()).expect("both are piped");

        tidewheel::fs::read_to_string("Cargo.toml").then(move |text| {
            let text = text.unwrap_or_else(|error| error.to_string());
            println!("file:   {}", text.lines().next().unwrap_or_default());
            input.write("go on\n");
        });
        on_signal(Signal::USR1, move |_| {
            println!("signal: USR1");
            input.write("go on\n");
        })?;
        output.on_line(|line| println!("output: {}", line.text()));
        child.on_exit(|_| println!("child:  exit"));
        child.on_close(|_| println!("child:  close"));
        println!("main:   the script ends");
        Ok(())
    })
}

#[cfg(not(unix))]
fn main() {
    eprintln!("this example needs Unix");
}
