//! Generates the messages and the service's trait from `numbers.proto`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=numbers.proto");
    let descriptors = protox::compile(["numbers.proto"], ["."])?;
    Ok(tonic_prost_build::configure().build_client(false).compile_fds(descriptors)?)
}
