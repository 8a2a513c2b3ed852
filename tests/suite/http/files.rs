use tidewheel::http::Folder;

#[test]
fn a_folder_that_is_missing_is_named_in_the_error() {
    let error = Folder::open("no/such/folder").unwrap_err();
    assert!(error.to_string().starts_with("cannot serve no/such/folder: "), "{error}");
}
