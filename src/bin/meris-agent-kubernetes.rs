//! The program of the chart's second container. Its code is in `kubernetes-watcher/`.

fn main() -> std::process::ExitCode {
    kubernetes_watcher::main()
}
