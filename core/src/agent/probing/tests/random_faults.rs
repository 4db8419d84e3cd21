//! Seeded runs of everything that can go wrong at once.

use super::*;

const GPUS: u8 = 6;

fn disturb(host: &mut Harness, backend: &str, random: &mut fastrand::Rng) {
    let bus = random.u8(1..=GPUS);
    match random.u8(0..10) {
        0 => host.spoil_children(),
        1 => host.store(Change::Released(Some(format!("GPU-{bus}")))),
        2 => host.store(Change::Resumed(None)),
        3 => host.break_backend(backend, random.choice([None, None, None, Some(Fault::Crash)]).flatten()),
        4 => host.has_no_threads = random.bool(),
        5 | 6 => {
            let faults = [Fault::Lost, Fault::Hang, Fault::Crash, Fault::Rubbish];
            host.script(backend, bus).fault = random.choice(faults);
            host.script(backend, bus).fails_only_reads = random.bool();
        }
        _ => {
            let script = host.script(backend, bus);
            script.fault = None;
            script.delay = at(random.f64() * 3.5);
            script.open_delay = at(random.f64() * 4.0);
        }
    }
}

#[test]
fn whatever_went_wrong_every_gpu_is_read_again_by_one_child_once_it_is_over() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let backend = if random.bool() { "nvml" } else { "plugin" };
        let mut host = host_with(backend, GPUS, |_| ());
        host.run(1.0);
        for _ in 0..40 {
            disturb(&mut host, backend, &mut random);
            host.run(random.f64() * 4.0);
        }

        host.break_backend(backend, None);
        host.store(Change::Resumed(None));
        for bus in 1..=GPUS {
            let script = host.script(backend, bus);
            script.fault = None;
            script.delay = at(0.0);
            script.open_delay = at(0.0);
        }
        host.run(250.0);
        let loads: Vec<_> = (1..=GPUS).map(|bus| load(&host, &format!("GPU-{bus}"))).collect();
        assert_eq!(loads, [Some(5.0); GPUS as usize], "seed {seed}");
        assert_eq!(host.children(), 1, "seed {seed}");
    }
}
