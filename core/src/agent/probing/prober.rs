//! Turns what the children say, and the passing of time, into the inventory and into commands.

use std::collections::BTreeSet;
use std::time::Duration;

use telemetry_types::lines::{Answer, Op};
use telemetry_types::{Backend, ErrorKind, ProbeError};

use super::children::{Children, Process};
use super::readers::{Order, Outcome, Schedule};
use super::timing::next_second;
use super::{ChildId, GpuRead, ProbeCommand, ProbeEvent, ProbeUpdate, lines};
use crate::agent::gpus::Inventory;
use crate::config::Config;

/// Sessions wait this long at most for a slow backend.
const START_TIMEOUT: Duration = Duration::from_secs(10);
/// Or this long while GPUs are slow to open, as a `hello` without them would soon have to be replaced.
const SLOW_START_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Prober {
    /// One for each backend.
    schedules: Vec<Schedule>,
    /// For each backend, the keys of the released and resting GPUs that none of its children has open.
    closed_keys: Vec<BTreeSet<String>>,
    children: Children,
    next_tick: Duration,
}

/// What one call of [`Prober::handle`] works with.
struct Context<'a> {
    now: Duration,
    config: &'a Config,
    inventory: &'a mut Inventory,
    update: ProbeUpdate,
}

/// Which of the GPUs that a child owes an answer about may have caused its fault.
#[derive(Clone, Copy, PartialEq)]
enum Blame {
    Oldest,
    AnyAtWork,
}

impl Prober {
    pub fn new(config: &Config) -> Self {
        let backends = &config.telemetry.backends;
        let has_threads = |name: &str| Backend::named(name).is_some_and(Backend::works_at_once);
        Self {
            schedules: backends.iter().map(|name| Schedule::new(has_threads(name))).collect(),
            closed_keys: vec![BTreeSet::new(); backends.len()],
            children: Children::default(),
            next_tick: Duration::ZERO,
        }
    }

    /// With no events, it only acts on the time and on what has changed in `inventory`.
    pub fn handle(
        &mut self,
        now: Duration,
        config: &Config,
        inventory: &mut Inventory,
        events: Vec<ProbeEvent>,
    ) -> ProbeUpdate {
        let mut context = Context { now, config, inventory, update: ProbeUpdate::default() };
        for event in events {
            self.take_event(&mut context, event);
        }
        self.notice_hangs(&mut context);
        self.update_inventory(&mut context);
        self.give_commands(&mut context);
        context.update
    }

    /// When [`Self::handle`] is next due if no child speaks.
    pub fn deadline(&self, config: &Config) -> Duration {
        let deadlines = self.schedules.iter().filter_map(|schedule| schedule.deadline(config.telemetry.timeout));
        deadlines.fold(self.next_tick, Duration::min)
    }

    pub fn awaits_answers(&self) -> bool {
        self.schedules.iter().any(Schedule::awaits_answers)
    }

    pub fn processes(&self) -> Vec<Process> {
        self.children.processes()
    }

    /// Whether every backend that should run has listed, described and read its GPUs once, or has failed to.
    pub fn has_tried_every_gpu(&self, inventory: &Inventory) -> bool {
        let mut backends = self.schedules.iter().zip(&inventory.sources);
        !inventory.has_new_answers()
            && backends
                .all(|(schedule, source)| source.dormant.is_some() || source.resting || schedule.has_tried_every_gpu())
    }

    fn take_event(&mut self, context: &mut Context, event: ProbeEvent) {
        match event {
            ProbeEvent::Started { child, pid } => self.children.started(child, pid),
            ProbeEvent::Line { child, line } => self.take_line(context, child, &line),
            ProbeEvent::Stderr { child, line } => self.children.wrote_to_stderr(child, line),
            ProbeEvent::Ended { child, how } => self.fault(context, child, &how, Blame::AnyAtWork),
            ProbeEvent::Reaped { child } => self.children.reaped(child),
        }
    }

    fn take_line(&mut self, context: &mut Context, child: ChildId, line: &[u8]) {
        let Some(worker) = self.schedules[child.backend].worker(child.number) else { return };
        let (key, mut answer) = match lines::decode(worker, line) {
            Ok(decoded) => decoded,
            Err(what) => return self.fault(context, child, &what, Blame::AnyAtWork),
        };
        let mut outcome = Outcome::Answered;
        if let Answer::Error(error) = &mut answer {
            outcome = Outcome::Error;
            error.message = context.inventory.sources[child.backend].words(&error.message);
            // A library that this machine doesn't have is no error to count every 25 s.
            if error.kind != ErrorKind::Absent {
                context.inventory.sources[child.backend].errors += 1;
            }
        }
        match (key, answer) {
            (Some(key), answer) => self.take_gpu_answer(context, child, &key, answer, outcome),
            (None, Answer::Listed(keys)) => self.take_list(context, child, keys),
            (None, Answer::Error(error)) => self.take_backend_error(context, child, error),
            (None, _) => unreachable!("a list is answered with keys or an error"),
        }
    }

    fn take_list(&mut self, context: &mut Context, child: ChildId, mut keys: Vec<String>) {
        keys.sort_unstable();
        let has_changed = self.schedules[child.backend].listed(context.now, child.number, &keys);
        if has_changed {
            self.closed_keys[child.backend].clear();
        }
        context.inventory.listed(child.backend, keys);
    }

    fn take_backend_error(&mut self, context: &mut Context, child: ChildId, error: ProbeError) {
        let schedule = &mut self.schedules[child.backend];
        schedule.failed_without_a_gpu(context.now, child.number);
        // One more child that fails to load says nothing against the one that works.
        if !schedule.has_loaded_worker() {
            context.inventory.list_failed(child.backend, error);
        }
    }

    fn take_gpu_answer(&mut self, context: &mut Context, child: ChildId, key: &str, answer: Answer, outcome: Outcome) {
        let now = context.now;
        let schedule = &mut self.schedules[child.backend];
        let Some(question) = schedule.finished_gpu(now, child.number, key, outcome) else { return };
        if question.op == Op::Read {
            context.inventory.sources[child.backend].read_time = Some(now - question.asked_at);
        }
        match answer {
            Answer::Described(gpu) => context.inventory.described(child, key, gpu),
            Answer::Read(reading) => {
                schedule.check_fields(now, child.number, key, &reading);
                if let Some((id, xids)) = context.inventory.read(now, child, key, reading) {
                    let reading = context.inventory.gpus[&id].history.reading(now);
                    let uncorrected_errors = reading.and_then(|reading| reading.ecc_uncorrected);
                    context.update.read.push(GpuRead { id, xids, uncorrected_errors });
                }
            }
            Answer::Error(error) => context.inventory.gpu_failed(child.backend, key, question.op, &error),
            _ => {}
        }
    }

    fn notice_hangs(&mut self, context: &mut Context) {
        let timeout = context.config.telemetry.timeout;
        for backend in 0..self.schedules.len() {
            while let Some(worker) = self.schedules[backend].hung_worker(context.now, timeout) {
                let child = ChildId { backend, number: worker.id };
                let waited = humantime::format_duration(worker.time_limit(timeout));
                self.fault(context, child, &format!("hung: it gave no answer within {waited}"), Blame::Oldest);
            }
        }
    }

    /// A child hung, died or broke the rules. The GPU that it was working on takes the blame.
    fn fault(&mut self, context: &mut Context, child: ChildId, what: &str, blame: Blame) {
        let schedule = &mut self.schedules[child.backend];
        let Some(worker) = schedule.worker(child.number) else { return };
        let source = &mut context.inventory.sources[child.backend];
        source.errors += 1;
        source.restarts += 1;
        let mut message = format!("{} {what}", source.name);
        if let Some(line) = self.children.last_stderr_line(child) {
            message = format!("{message}; its last line on stderr: {}", source.words(line));
        }
        let error = ProbeError::failed(message);

        let Some(key) = worker.unanswered.front().and_then(|question| question.key.clone()) else {
            return self.take_backend_error(context, child, error);
        };
        if blame == Blame::AnyAtWork && worker.has_threads && worker.unanswered.len() > 1 {
            return schedule.failed_on_several_gpus();
        }
        self.take_gpu_answer(context, child, &key, Answer::Error(error), Outcome::Fault);
    }

    fn update_inventory(&mut self, context: &mut Context) {
        let is_tick = context.now >= self.next_tick;
        if is_tick {
            self.next_tick = next_second(context.now);
            context.inventory.notice_unread_gpus(context.now);
        }
        if self.needs_refresh(context.inventory, is_tick) {
            self.refresh(context);
        }
        if !context.inventory.started && self.is_start_over(context) {
            context.inventory.started = true;
            self.refresh(context);
        }
    }

    fn needs_refresh(&self, inventory: &Inventory, is_tick: bool) -> bool {
        if inventory.has_new_settings() {
            return true;
        }
        if !inventory.has_new_answers() {
            return false;
        }
        // Merging after each of many descriptions would be wasted work.
        is_tick || !self.schedules.iter().any(Schedule::is_describing)
    }

    fn is_start_over(&self, context: &Context) -> bool {
        if self.has_tried_every_gpu(context.inventory) {
            return true;
        }
        // One GPU that keeps silent beside quick ones has more likely hung, and isn't worth the longer wait.
        let has_nothing_to_lend = !context.inventory.gpus.values().any(|gpu| gpu.is_lendable());
        let is_opening_slowly = |schedule: &Schedule| {
            let has_slow_gpus_to_try = schedule.has_slow_opens() && !schedule.has_tried_every_gpu();
            has_slow_gpus_to_try || schedule.is_describing() && has_nothing_to_lend
        };
        let timeout = if self.schedules.iter().any(is_opening_slowly) { SLOW_START_TIMEOUT } else { START_TIMEOUT };
        context.now >= timeout
    }

    fn refresh(&mut self, context: &mut Context) {
        let changes = context.inventory.refresh(context.now, context.config);
        context.update.gpus_changed = true;
        context.update.newly_known.extend(changes.remembered);
        context.update.forgotten.extend(changes.forgotten);
        for (backend, schedule) in self.schedules.iter_mut().enumerate() {
            schedule.set_interests(context.inventory.interests(backend));
            // A library keeps open whatever it has once described, so only a new child is sure to hold nothing.
            let to_close = context.inventory.keys_to_close(backend);
            if !to_close.is_subset(&self.closed_keys[backend]) {
                schedule.restart();
            }
            self.closed_keys[backend] = to_close;
        }
    }

    fn give_commands(&mut self, context: &mut Context) {
        for backend in 0..self.schedules.len() {
            let schedule = &mut self.schedules[backend];
            let source = &context.inventory.sources[backend];
            let orders = match source.dormant {
                Some(_) => schedule.stop(),
                None if source.resting => schedule.pause(),
                None => schedule.orders(context.now, self.children.dying(backend)),
            };
            for order in orders {
                let command = self.command(context, backend, order);
                context.update.commands.push(command);
            }
        }
    }

    fn command(&mut self, context: &mut Context, backend: usize, order: Order) -> ProbeCommand {
        match order {
            Order::Spawn(number) => {
                let child = ChildId { backend, number };
                self.children.spawned(child);
                ProbeCommand::Spawn { child, backend: context.inventory.sources[backend].name.clone() }
            }
            Order::Ask(number, request) => ProbeCommand::Ask { child: ChildId { backend, number }, request },
            Order::Kill(number) => {
                let child = ChildId { backend, number };
                self.children.killed(child);
                context.inventory.child_ended(child);
                ProbeCommand::Kill { child }
            }
        }
    }
}
