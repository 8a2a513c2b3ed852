//! Scripts that must print the same under both runtimes.

use std::fs::read_to_string;

use libtest_mimic::Trial;

use crate::support::{HAS_NODE, Runtime, both, finish, folder_with, in_package, trial};

const CHAPTER: &str = "../../docs/guide/20-mini-node.md";
const SEEDS: u32 = 12;

pub fn trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    // Each script's `.out` is what Node prints.
    for entry in in_package("tests/scripts").read_dir().unwrap() {
        let script = entry.unwrap().path();
        if script.extension().unwrap() != "out" {
            let name = format!("{}_prints_what_node_prints", script.file_stem().unwrap().display());
            trials.extend(both(&name, move |runtime| {
                let printed = finish(runtime.command().arg(&script), "").success();
                assert_eq!(printed, read_to_string(script.with_extension("out")).unwrap());
            }));
        }
    }
    for file in ["script.cjs", "module.mjs"] {
        let name = format!("random_nestings_run_in_nodes_order_in_a_{file} (needs Node 20)");
        trials.push(trial(&name, || random_nestings(file)).with_ignored_flag(!*HAS_NODE));
    }
    trials.extend(both("fetch_ignores_the_proxy_variables", fetch_ignores_the_proxy_variables));
    trials.extend(both("the_guide_prints_what_it_says", the_guide_prints_what_it_says));
    trials
}

/// The library never uses a proxy for loopback, but it does for `0.0.0.0`, which is this machine too.
fn fetch_ignores_the_proxy_variables(runtime: Runtime) {
    let script = "const server = require('http').createServer((req, res) => res.end('direct'));
        server.listen(0, '127.0.0.1', async () => {
          console.log(await (await fetch(`http://0.0.0.0:${server.address().port}/`)).text());
          server.close();
        });";
    let (folder, mut command) = (folder_with(&[("main.js", script)]), runtime.command());
    let silent_proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    command.env("http_proxy", format!("http://{}", silent_proxy.local_addr().unwrap()));
    command.env_remove("no_proxy").env_remove("NO_PROXY").current_dir(&folder).arg("main.js");
    assert_eq!(finish(&mut command, "").success(), "direct\n");
}

/// `ORDER_SEEDS` asks for a longer search.
fn random_nestings(file: &str) {
    let folder = folder_with(&[(file, include_str!("../random-order.js"))]);
    let seeds = std::env::var("ORDER_SEEDS").map_or(SEEDS, |count| count.parse().unwrap());
    let mut everything = String::new();
    for seed in 0..seeds {
        let [ours, nodes] = [Runtime::Mini, Runtime::Node].map(|runtime| {
            finish(runtime.command().current_dir(&folder).args([file, &seed.to_string()]), "")
                .success()
        });
        assert_eq!(ours, nodes, "with seed {seed}");
        everything += &ours;
    }
    for kind in ["tick", "microtask", "then", "awaited", "immediate", "timeout", "interval"] {
        assert!(everything.matches(kind).count() > 50, "too few of the kind {kind} ran");
    }
}

/// The chapter's fenced blocks of one language.
pub fn guide_blocks(language: &str) -> Vec<String> {
    let chapter = read_to_string(in_package(CHAPTER)).unwrap();
    let blocks = chapter.split("```").skip(1).step_by(2);
    blocks
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .map(String::from)
        .collect()
}

fn the_guide_prints_what_it_says(runtime: Runtime) {
    let order = read_to_string(in_package("programs/order.js")).unwrap();
    assert_eq!(runtime.run(&[("order.js", &order)]).success(), guide_blocks("text")[0]);

    let sources = ["programs/order.js", "js/timers.js", "src/bindings/timers.rs", "src/engine.rs"];
    let sources = sources.map(|path| read_to_string(in_package(path)).unwrap()).concat();
    let squeeze = |code: &str| code.split_whitespace().collect::<String>();
    for quoted in [guide_blocks("js"), guide_blocks("rust")].concat() {
        assert!(squeeze(&sources).contains(&squeeze(&quoted)), "not in the source: {quoted}");
    }

    let chapter = read_to_string(in_package(CHAPTER)).unwrap();
    for link in chapter.split("](").skip(1).map(|rest| rest.split([')', '#']).next().unwrap()) {
        assert!(in_package(CHAPTER).with_file_name(link).exists(), "{link}");
    }
}
