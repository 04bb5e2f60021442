fn main() -> std::process::ExitCode {
    wiregrove::cli::main()
}
