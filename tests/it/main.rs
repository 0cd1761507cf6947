//! Runs the real `lf` against real processes and sockets.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod harness;

mod adapter_tutorial;
mod alerts;
mod answers;
mod arrivals;
mod at_rest;
mod auth;
mod backups;
mod call_log;
mod chaos;
mod clear_text;
mod client;
mod clients;
mod clock;
mod commands;
mod conformance;
mod connect;
mod connections;
mod connections_using;
mod connectors;
mod contracts;
mod control;
mod core_slots;
mod credential_update;
mod crowding;
mod damaged;
mod dashboard;
mod descendants;
mod descriptions;
mod dispatched;
mod door_refusals;
mod durability;
mod environment;
mod event_commands;
mod example;
mod failing_store;
mod files;
mod gateway;
mod generate;
mod health;
mod history;
mod inbound;
mod key_file;
mod killed_writes;
mod kit_packages;
mod kits;
mod kv;
mod languages;
mod large_bodies;
mod lazy;
mod leaks;
mod lean;
mod lifetime;
mod limits;
mod limits_door;
mod limits_restart;
mod lost_sockets;
mod lost_state;
mod manifests;
mod masking;
mod mcp;
mod mcp_modules;
mod models;
mod network;
mod observing;
mod ocr;
mod other_hosts;
mod outbound;
mod outgoing;
mod output;
mod packages;
mod policies;
mod postgres;
mod processes;
mod provider;
mod recipients;
mod records;
mod refresh;
mod releases;
mod reload;
mod replacement;
mod replay;
mod replicas;
mod restarts;
mod retention;
#[cfg(target_os = "linux")]
mod sandbox;
mod scaffolds;
mod scripts;
mod secrets_slot;
mod slot_doors;
mod slots;
mod spend;
mod startup;
mod stopped;
mod store_size;
mod strict;
mod systemd;
#[cfg(target_os = "linux")]
mod terminal;
mod threads;
mod throttles;
mod token_answers;
mod tokens;
mod traces;
mod transports;
#[cfg(target_os = "linux")]
mod upgrade;
mod variables;
mod watch;
mod yaml;

/// A file that is missing from the list above would pass by never being run.
#[test]
fn every_file_of_tests_is_registered() {
    for entry in std::fs::read_dir(harness::repository("tests/it")).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let registered = include_str!("main.rs").contains(&format!("mod {name};"));
        assert!(registered || name == "main", "add `mod {name};` to tests/it/main.rs");
    }
}
