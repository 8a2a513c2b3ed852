//! The real program, run as its users run it. Whatever Node can do too is also run under Node.

mod exits;
mod inspection;
mod modules;
mod programs;
mod repl;
mod scripts;
mod support;

fn main() {
    let trials = [
        scripts::trials(),
        modules::trials(),
        exits::trials(),
        programs::trials(),
        repl::trials(),
        inspection::trials(),
    ];
    let arguments = libtest_mimic::Arguments::from_args();
    libtest_mimic::run(&arguments, trials.into_iter().flatten().collect()).exit();
}
