//! Finding and loading the user's own files.

use libtest_mimic::Trial;

use crate::support::{Runtime, finish, folder_with, under_both, under_mini_node};

pub fn trials() -> Vec<Trial> {
    let mut trials = under_both![
        require_finds_files_json_folders_and_cycles,
        import_takes_modules_scripts_and_built_ins_in_order,
        a_js_file_is_whichever_kind_it_can_be,
        a_module_runs_promises_before_ticks,
        files_run_as_people_save_them,
        a_script_has_its_arguments_and_environment,
        a_missing_file_is_named,
    ];
    trials.extend(under_mini_node![
        a_missing_module_lists_those_provided,
        a_bad_option_gets_the_usage
    ]);
    trials
}

fn require_finds_files_json_folders_and_cycles(runtime: Runtime) {
    let main = "exports.early = 1;
        console.log(require('./lib'), require('./lib/index.js') === require('./lib'));
        console.log(require('http') === require('node:http'), require.main === module, this === exports);
        console.log(__filename === __dirname + '/main.js');
        for (const name of ['./bad', './bad', './none', './bad.json'])
            try { require(name) } catch (error) { console.log(error.code ?? error.name) }
        sloppy = 1 // The last line has no end.";
    let outcome = runtime.run(&[
        ("main.js", main),
        ("lib/index.js", "module.exports = [require('../main').early, require('../my data')]"),
        ("my data.json", "\u{FEFF}{\"a\": 2}"),
        ("bad.js", "throw new RangeError()"),
        ("bad.json", "{"),
    ]);
    let expected = "[ 1, { a: 2 } ] true\ntrue true true\ntrue\n\
        RangeError\nRangeError\nMODULE_NOT_FOUND\nSyntaxError\n";
    assert_eq!(outcome.success(), expected);
}

fn import_takes_modules_scripts_and_built_ins_in_order(runtime: Runtime) {
    let main = "import { first } from './lib/first.mjs';
        import all, { second } from './second.cjs';
        import { third } from './third.cjs';
        import http, { createServer } from 'node:http';
        import { EventEmitter } from 'events';
        console.log(first, second, third, all, createServer === http.createServer);
        console.log(http.createServer() instanceof EventEmitter, import.meta.url.endsWith('/main.mjs'));
        console.log((await import('./lib/first.mjs')).first);
        await import('./bad.mjs').catch((error) => console.log(error.message));
        await import('./none.mjs').catch((error) => console.log(error.code));";
    let outcome = runtime.run(&[
        ("main.mjs", main),
        ("lib/first.mjs", "console.log('first'); export const first = 1"),
        ("second.cjs", "console.log('second'); exports.second = 2"),
        ("third.cjs", "const third = 3; module.exports = { third }"),
        ("bad.mjs", "throw new Error('caught')"),
    ]);
    let expected =
        "first\nsecond\n1 2 3 { second: 2 } true\ntrue true\n1\ncaught\nERR_MODULE_NOT_FOUND\n";
    assert_eq!(outcome.success(), expected);
}

fn a_js_file_is_whichever_kind_it_can_be(runtime: Runtime) {
    for (source, expected) in [
        ("import net from 'net'; console.log(typeof require)", "undefined\n"),
        ("await 1; console.log(typeof require)", "undefined\n"),
        ("// import net from 'net'\nconsole.log(typeof require)", "function\n"),
        (
            "import('./other.js').then((other) => console.log(other.default, typeof require))",
            "7 function\n",
        ),
    ] {
        let outcome = runtime.run(&[("main.js", source), ("other.js", "export default 7")]);
        assert_eq!(outcome.success(), expected, "{source}");
    }
    let files =
        [("src/main.js", "console.log(typeof require)"), ("package.json", r#"{"type":"module"}"#)];
    assert_eq!(runtime.run(&files).success(), "undefined\n");
}

fn a_module_runs_promises_before_ticks(runtime: Runtime) {
    let source =
        "process.nextTick(console.log, 'tick'); Promise.resolve('promise').then(console.log)";
    assert_eq!(runtime.run(&[("main.cjs", source)]).success(), "tick\npromise\n");
    assert_eq!(runtime.run(&[("main.mjs", source)]).success(), "promise\ntick\n");
}

fn files_run_as_people_save_them(runtime: Runtime) {
    for name in ["main.js", "main.mjs", "no extension", "ünï.cjs"] {
        for start in ["\u{FEFF}// A mark", "#!/usr/bin/env node"] {
            let source = format!("{start}\r\nconsole.log([`é\r\n`]);\r\n\r\nnull.x;\r\n");
            let outcome = runtime.run(&[(name, &source)]);
            assert_eq!(outcome.stdout, "[ 'é\\n' ]\n");
            outcome.assert_failure(&["TypeError", &format!("{name}:5:")]);
        }
    }
    assert_eq!(runtime.run(&[("empty.js", "")]).success(), "");
}

fn a_script_has_its_arguments_and_environment(runtime: Runtime) {
    let source = "console.log(process.argv.slice(2), process.argv[1] === __filename, process.env.TIDE, process.pid > 1)";
    let folder = folder_with(&[("main.js", source)]);
    let mut command = runtime.command();
    command
        .arg(folder.path().canonicalize().unwrap().join("main.js"))
        .args(["-i", "a b"])
        .env("TIDE", "höch");
    assert_eq!(finish(&mut command, "").success(), "[ '-i', 'a b' ] true höch true\n");
}

fn a_missing_file_is_named(runtime: Runtime) {
    finish(runtime.command().arg("absent.js"), "")
        .assert_failure(&["Cannot find module", "absent.js"]);
    runtime.run(&[("main.mjs", "import './absent.js'")]).assert_failure(&["absent.js", "main.mjs"]);
}

fn a_missing_module_lists_those_provided() {
    for file in [("main.js", "require('fs')"), ("main.js", "import fs from 'node:fs'")] {
        Runtime::Mini.run(&[file]).assert_failure(&["fs'", "buffer, events, http, net, process"]);
    }
}

fn a_bad_option_gets_the_usage() {
    let outcome = finish(Runtime::Mini.command().arg("-x"), "");
    assert_eq!(outcome.status, Some(9));
    assert!(outcome.stderr.contains("-x") && outcome.stderr.contains("Usage"), "{outcome:?}");
}
