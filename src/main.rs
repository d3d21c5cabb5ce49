fn main() -> std::process::ExitCode {
    anvil_sandbox::main()
}
