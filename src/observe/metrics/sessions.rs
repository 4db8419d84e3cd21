//! The metrics of each session.

use super::series::{Family, family, ratio};
use meris_core::protocol::close::Reason;
use meris_core::protocol::messages::ServerMessage;
use meris_core::status::{SessionReport, SessionState};

const MIB: f64 = (1 << 20) as f64;

pub const SESSION: &[Family<SessionReport>] = &[
    family("meris_session_up", "Whether the server has welcomed the session.", |session, out| {
        out.add(session.state == SessionState::Connected);
    }),
    family("meris_session_state", "1 for the state that the session is in.", |session, out| {
        for state in SessionState::all() {
            out.add_with(&[("state", state.name())], state == session.state);
        }
    }),
    family("meris_session_paused", "Whether the owner has paused lending.", |session, out| out.add(session.paused)),
    family("meris_session_auto_yield", "Whether the server heeds busy.", |session, out| out.add(session.auto_yield)),
    family("meris_session_allocation_ratio", "The share that the owner lends.", |session, out| {
        out.add(ratio(session.allocation_percent));
    }),
    family("meris_session_lent_vram_bytes", "The memory that the owner lends.", |session, out| {
        out.add(session.lent_vram_mib.map(|mib| mib * MIB));
    }),
    family("meris_session_connected_seconds_total", "Time on a welcomed connection.", |session, out| {
        out.add(session.connected_seconds);
    }),
    family("meris_status_sent_total", "Status messages sent.", |session, out| out.add(session.statuses_sent)),
    family("meris_jobs_declined_total", "Jobs declined.", |session, out| out.add(session.jobs_declined)),
    family("meris_reconnects_total", "Connections ended or failed that are tried again.", |session, out| {
        out.add_tally("reason", &Reason::ALL.map(Reason::name), &session.reconnects);
    }),
    family("meris_closes_total", "Connections ended, by close code.", |session, out| {
        out.add_tally("code", &["4001", "4002", "4003"], &session.closes);
    }),
    family("meris_messages_received_total", "Messages from the server.", |session, out| {
        out.add_tally("type", &ServerMessage::KINDS, &session.messages_received);
    }),
];
