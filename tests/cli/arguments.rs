//! What the verbs that ask an instance refuse before they ask.

use crate::Folder;
use sagastream_stack::Port;

/// Runs a verb against a port on which nothing listens.
fn complaint(folder: &Folder, arguments: &str) -> String {
    let port = Port::claim().unwrap();
    folder.run(&format!("{arguments} --url {}", port.address())).unwrap_err()
}

#[test]
fn an_action_needs_an_id_or_a_filter_that_says_something() {
    for (arguments, cause) in [
        ("retry --reason r --yes", "give a saga's id, or a filter"),
        ("retry --reason r --yes --status ,", "give a saga's id, or a filter"),
        ("abandon --reason r --yes --prefix=", "it is empty"),
        ("resolve --step charge --applied --reason r --yes", "give a saga's id, or a filter"),
        ("resolve order-1 --step charge --reason r", "<--applied|--not-applied>"),
        ("cancel order-1 --status parked", "not both"),
        ("cancel --status parked --yes", "--reason"),
        ("cancel order-1 --dry-run", "cannot be used with"),
        ("retry order-1", "--reason"),
        ("list --older-than soon", "such as 90s"),
    ] {
        let said = complaint(&Folder::new(), arguments);
        assert!(said.contains(cause), "{arguments}: {said}");
    }
}

#[test]
fn a_bad_payload_is_refused_with_its_cause() {
    let folder = Folder::new();
    folder.write("order.json", "{}").write("wide.json", b"\xff\xfe{\0}\0").write("empty.json", "\r\n");
    folder.write("large.json", format!("\"{}\"", "x".repeat(1_000_000)));
    for (payload, cause) in [
        ("order.json", "write @order.json"),
        ("@absent.json", "cannot read absent.json"),
        ("@wide.json", "not UTF-8"),
        ("@empty.json", "it is empty"),
        ("@large.json", "over the limit"),
        ("{order:1}", "line 1 column 2"),
        ("@order.json", "no instance answers"),
    ] {
        let said = complaint(&folder, &format!("start order --payload {payload}"));
        assert!(said.contains(cause), "{payload}: {said}");
    }
}

#[test]
fn a_password_in_the_url_is_refused_and_not_repeated() {
    let port = Port::claim().unwrap();
    let said = Folder::new().run(&format!("status --url http://ann:hunter2@{}", port.address())).unwrap_err();
    assert!(said.contains("a password") && !said.contains("hunter2"), "{said}");
}
