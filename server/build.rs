fn main() {
    // `rust_embed` tracks changed files, but not new ones.
    println!("cargo::rerun-if-changed=assets");
}
