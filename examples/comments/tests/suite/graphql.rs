use serde_json::json;

use crate::support::Site;

pub fn the_four_operations_agree_with_rest(site: Site) {
    let app = site.start();
    app.add("one");
    let data = |query| app.graphql(query).json["data"].take();
    let added =
        data(r#"mutation { addComment(content: "two 🌊\n\u00e9") { id content createdAt } }"#);
    let (text, time) = ("two 🌊\né", app.show(2).json["created_at"].take());
    assert_eq!(added["addComment"], json!({ "id": "2", "content": text, "createdAt": time }));
    let (one, two) =
        (json!({ "id": "1", "content": "one" }), json!({ "id": "2", "content": text }));
    assert_eq!(data("{ comment { id content } }")["comment"], json!([two, one]));
    assert_eq!(data("{ comment(limit: 1) { id content } }")["comment"], json!([two]));
    assert_eq!(data("{ comment(cursor: 2) { id content } }")["comment"], json!([one]));
    assert_eq!(data("{ comment(id: 2) { id content } }")["comment"], json!([two]));

    let remove = "mutation { removeComment(id: 2) { id content } }";
    assert_eq!(data(remove), json!({ "removeComment": two }));
    assert_eq!(data(remove), json!({ "removeComment": null }));
    assert_eq!(data("{ comment(id: 2) { id } }"), json!({ "comment": [] }));
    assert_eq!(app.show(2).status, 404);

    let at_root = app.send("POST /", r#"{"query": "{ comment { id content } }"}"#);
    assert_eq!(at_root.json["data"]["comment"], json!([one]));
    assert!(app.get("/").text.contains("<title>comments</title>"));
    app.graphql(r#"mutation { addComment(content: "") { id } }"#).is_error(200, "empty");
    app.graphql("{ comment(limit: -1) { id } }").is_error(200, "from 1 to 100");
    app.graphql("{ comment(id: 1, limit: 1) { id } }").is_error(200, "either");
    app.graphql("{ comment { author } }").is_error(400, "author");
    app.graphql_with("{ comment { id } }", json!("{}")).is_error(400, "variables");
    app.send("POST /graphql", "{}").is_error(400, "query");
}

pub fn ids_may_be_large(site: Site) {
    site.run(&["migrate"]).unwrap();
    site.sql("INSERT INTO comments VALUES (3000000000, 'large', 0), (9007199254740992, 'huge', 0)");
    let app = site.start();
    assert_eq!(app.add("odd"), 9_007_199_254_740_993);
    let found = app.graphql("{ comment(id: 9007199254740993) { id content } }");
    assert_eq!(
        found.json["data"]["comment"],
        json!([{ "id": "9007199254740993", "content": "odd" }])
    );
    let by_variable = |id| {
        app.graphql_with("query($id: ID) { comment(id: $id) { content } }", json!({ "id": id }))
    };
    for (id, content) in [(json!(3_000_000_000_u64), "large"), (json!("9007199254740993"), "odd")] {
        assert_eq!(by_variable(id).json["data"]["comment"][0]["content"], content);
    }
    by_variable(json!(9_007_199_254_740_993_u64)).is_error(400, "must be a string");
    by_variable(json!(1.5)).is_error(200, "whole number");
}

pub fn queries_are_bounded(site: Site) {
    let app = site.start();
    let repeat = |count, text: &str| -> String {
        let numbered =
            |n: usize| text.replace('#', &n.to_string()).replace('+', &(n + 1).to_string());
        (0..count).map(numbered).collect()
    };
    let doubling = repeat(15, "fragment f# on Query { ...f+ ...f+ } ");
    let chain = repeat(200, "fragment f# on Query { ...f+ } ");
    for (query, cause) in [
        (repeat(60_000, "{a"), "tokens"),
        (repeat(990, "{a"), "nesting"),
        (format!("{{ comment(id: {}", repeat(1900, "[")), "nesting"),
        (format!("query($a: {}", repeat(1900, "[")), "nesting"),
        (format!("{{ ...f0 }} {chain} fragment f200 on Query {{ __typename }}"), "nesting"),
        (format!("{{ ...f0 }} {doubling} fragment f15 on Query {{ __typename }}"), "fields"),
        (format!("{{ {} }}", repeat(301, "a#: __typename ")), "fields"),
        (format!("{{ __typename {} }}", repeat(5000, "@a ")), "tokens"),
        (format!("{{ {}: __typename }}", repeat(65, "a")), "name"),
        ("{ ...f } fragment f on Query { ...f }".to_owned(), "spread"),
    ] {
        app.graphql(&query).is_error(400, cause);
    }
    app.send("POST /graphql", r#"[{"query": "{ __typename }"}]"#).is_error(400, "one JSON object");

    let additions =
        repeat(50, &format!(r#"a#: addComment(content: "{}") {{ id }} "#, "x".repeat(2000)));
    app.graphql(&format!("mutation {{ {additions} }}"))
        .is_error(200, "limit of 10 reads and writes");
    assert_eq!(app.all().len(), 10);
    let copies = format!("{{ comment {{ {} }} }}", repeat(250, "a#: content "));
    app.graphql(&copies).is_error(200, "bytes of content");

    let deep = format!("{}name{}", repeat(9, "ofType { "), repeat(9, " }"));
    let types =
        format!("{{ __schema {{ types {{ fields {{ args {{ type {{ {deep} }} }} }} }} }} }}");
    assert!(app.graphql(&types).json["data"]["__schema"]["types"].is_array());
}
