//! Faults, heat and a laptop's power, in a calm world.

use telemetry_types::{Description, Reading};

use super::owner::power_read;
use super::referee::gpu_bytes;
use super::scenarios::{EVERY_GPU, online};
use super::world::{BACKEND, World};
use crate::agent::event::Event;
use crate::config::Mode;
use crate::power::{Power, PowerSource};
use crate::state::{AcceptedErrors, Faults};
use crate::testing::gpu;

impl World {
    fn reading_of(&mut self, bus: u8) -> &mut Reading {
        &mut self.backends.script(BACKEND, bus).reading
    }

    fn laptop_is_on(&mut self, source: PowerSource) {
        self.tell(Event::PowerRead(Power { source, is_laptop: true })).unwrap();
    }
}

#[test]
fn memory_or_a_hot_spot_past_the_drivers_limit_withholds_until_it_is_5_degrees_cooler() {
    let mut world = online(Mode::PerCard);
    world.reading_of(1).memory_critical_celsius = Some(108.0);
    world.reading_of(2).hot_spot_critical_celsius = Some(108.0);
    // A driver that knows no limit.
    world.reading_of(3).memory_critical_celsius = Some(0.0);
    for (celsius, offered) in [(107.0, &EVERY_GPU[..]), (108.0, &[3]), (104.0, &[3]), (103.0, &EVERY_GPU)] {
        world.reading_of(1).memory_temperature_celsius = Some(celsius);
        world.reading_of(2).hot_spot_temperature_celsius = Some(celsius);
        world.reading_of(3).memory_temperature_celsius = Some(celsius);
        assert_eq!(world.offered_after(6.0), offered, "{celsius} °C");
    }

    world.reload(|config| config.lend.max_temperature = None);
    world.reading_of(1).memory_temperature_celsius = Some(120.0);
    assert_eq!(world.offered_after(6.0), EVERY_GPU);
}

#[test]
fn a_gpu_on_which_no_job_could_start_is_withheld_until_the_driver_says_otherwise() {
    let mut world = online(Mode::PerCard);
    for (why, offered) in [(Some("it is Prohibited"), &[1, 3][..]), (None, &[1, 3]), (Some(""), &EVERY_GPU)] {
        world.reading_of(2).cannot_compute = why.map(str::to_owned);
        assert_eq!(world.offered_after(6.0), offered, "{why:?}");
    }
}

#[test]
fn xids_150_and_151_call_for_a_reset() {
    let mut world = online(Mode::PerCard);
    world.reading_of(1).xids = vec![150];
    world.reading_of(2).xids = vec![151];
    assert_eq!(world.offered_after(3.0), [3]);
}

/// GPU 1 is NVIDIA's and GPU 2 AMD's. Each has had two errors, and `resume --gpu`.
fn resumed_after_errors() -> World {
    let mut world = online(Mode::PerCard);
    let reading = world.reading_of(2).clone();
    let amd = Description { vendor: "amd".into(), memory_total_bytes: Some(gpu_bytes(2)), ..gpu(2) };
    world.backends.plug(BACKEND, amd);
    *world.reading_of(2) = reading;
    world.restart();
    for bus in [1, 2] {
        world.reading_of(bus).ecc_uncorrected = Some(2);
    }
    assert_eq!(world.offered_after(10.0), [3]);
    for bus in [1, 2] {
        world.resume(Some(bus)).unwrap();
        world.offered_after(6.0);
    }
    world
}

#[test]
fn resume_accepts_an_amd_gpus_errors_so_far_also_after_a_restart() {
    let mut world = resumed_after_errors();
    assert_eq!(world.offered_after(1.0), [2, 3]);

    let stored = &mut world.disk.state.as_mut().unwrap().faults;
    *stored = Faults::parse(&stored.to_bytes()).unwrap();
    world.restart();
    assert_eq!(world.offered_after(10.0), [2, 3]);

    world.reading_of(2).ecc_uncorrected = Some(3);
    assert_eq!(world.offered_after(3.0), [3]);
    assert!(world.gpu(2).withheld[0].detail.contains("errors: 1; reset the GPU and run `meris-agent resume --gpu"));
}

#[test]
fn errors_after_a_reload_of_the_driver_or_a_reboot_are_new_however_few() {
    let mut reloaded = resumed_after_errors();
    reloaded.reading_of(2).ecc_uncorrected = Some(1);
    assert_eq!(reloaded.offered_after(3.0), [3]);

    let mut rebooted = resumed_after_errors();
    let earlier = AcceptedErrors::UpTo { count: 2, boot_id: "an earlier boot".into() };
    rebooted.disk.state.as_mut().unwrap().faults.accepted_errors.insert("GPU-2".into(), earlier);
    rebooted.restart();
    assert_eq!(rebooted.offered_after(10.0), [3]);
}

#[test]
fn a_laptops_gpus_are_left_alone_on_battery_or_outside_the_schedule_and_read_before_they_return() {
    for is_on_battery in [true, false] {
        let mut world = online(Mode::PerCard);
        let schedule = world.config.lend.schedule.clone();
        world.laptop_is_on(if is_on_battery { PowerSource::Battery } else { PowerSource::Mains });
        if !is_on_battery {
            world.reload(|config| config.lend.schedule = Some("Sun 03:00-03:01".parse().unwrap()));
        }
        world.offered_after(2.0);
        let spawns = world.backends.spawns;

        assert_eq!(world.offered_after(120.0), [0; 0]);
        assert_eq!((world.backends.children(), world.backends.spawns), (0, spawns));
        let resting = world.gpu(1);
        assert!(resting.resting && resting.reading.is_none() && !resting.is_down() && resting.withheld.len() == 1);
        assert!(world.view().ready && world.view().warnings.is_empty());

        world.reading_of(2).needs_reset = Some("it broke meanwhile".into());
        let connections = world.referee.seen["welcome"];
        world.laptop_is_on(PowerSource::Mains);
        world.reload(|config| config.lend.schedule = schedule);
        assert_eq!(world.offered_after(8.0), [1, 3]);
        assert_eq!((world.referee.seen["welcome"], world.gpu(1).arrivals), (connections + 2, 0));
    }
}

#[test]
fn a_host_that_is_no_laptop_goes_on_reading_its_withheld_gpus() {
    let mut world = online(Mode::PerCard);
    world.tell(power_read(true)).unwrap();
    assert_eq!(world.offered_after(40.0), [0; 0]);
    assert!(world.gpu(1).up && !world.gpu(1).resting);
}
