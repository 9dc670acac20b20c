//! Compiles the `.proto` files with protox, so that no `protoc` is needed.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let files = ["sagastream/v1/envelope.proto", "shop/v1/shop.proto"];
    for file in files {
        println!("cargo:rerun-if-changed={file}");
    }
    prost_build::Config::new()
        // Sorted maps make equal messages equal in bytes.
        .btree_map(["."])
        .message_attribute(".shop", "#[derive(serde::Serialize, serde::Deserialize)]")
        .message_attribute(".shop", r#"#[serde(rename_all = "camelCase", default)]"#)
        .field_attribute(".shop.v1.Payment.phone", r#"#[serde(skip_serializing_if = "String::is_empty")]"#)
        .compile_fds(protox::compile(files, ["."])?)?;
    Ok(())
}
