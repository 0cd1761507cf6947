//! A rotation or a restore is killed at each system call that changes something, in turn.

use std::cell::Cell;

use super::refusals::{assert_holds, holding};
use super::rotation::{rotate, with_key_file};
use super::whole::{assert_connected, back_up};
use super::{on_postgres, shop};
use crate::harness::postgres::Schema;
use crate::harness::{LF, Process, Project, assert_mentions, wait_for};
use crate::outbound::peers::Shop;

/// Runs `lf` until it is killed as it enters its `number`th `call`. Returns whether it was.
fn is_killed_at(project: &Project, args: &str, call: &str, number: u32) -> bool {
    let inject = format!("--inject=?{call}:signal=KILL:when={number}");
    // A database may take a moment to see that the last command has gone.
    let done = wait_for("the store is free", || {
        let mut strace = project.program("strace");
        strace.args(["-f", "-o/dev/null", &inject, LF]).args(args.split(' '));
        Some(Process::spawn(&mut strace).wait()).filter(|done| !done.stderr.contains("in use by"))
    });
    assert!(matches!(done.status.code(), None | Some(0)), "{done:?}");
    !done.status.success()
}

/// Calls `attempt` for each call of each kind, until it says that there was no such call to kill.
fn at_each(calls: &str, attempt: impl Fn(&str, u32) -> bool) -> usize {
    calls.split(' ').map(|call| (1..).take_while(|&number| attempt(call, number)).count()).sum()
}

fn survives_rotation(shop: &Shop, project: Project, calls: &str) {
    let project = with_key_file(project);
    project.lf("credential add shop --set api_key=marked-key").exits(0);
    let with_two_keys = Cell::new(0);
    let kills = at_each(calls, |call, number| {
        let is_killed = is_killed_at(&project, "secrets rotate --drop-old", call, number);
        with_two_keys
            .set(with_two_keys.get() + usize::from(project.read("key").lines().count() == 2));
        assert_connected(shop, &project);
        assert_eq!(rotate(&project, "--drop-old --json").json()["damaged"], 0);
        is_killed
    });
    println!("{kills} kills, of which {} left both keys", with_two_keys.get());
    assert!((1..kills).contains(&with_two_keys.get()));
}

#[test]
#[ignore = "needs strace"]
fn a_rotation_survives_a_kill_at_any_point() {
    let shop = shop();
    let calls = "write pwrite64 fsync fdatasync ftruncate fchmod rename renameat unlink unlinkat";
    survives_rotation(&shop, shop.project(""), calls);
}

#[test]
#[ignore = "needs strace and PostgreSQL"]
fn so_does_one_on_postgres() {
    let (shop, schema) = (shop(), Schema::new());
    survives_rotation(&shop, on_postgres(&shop, &schema), "sendto fsync");
}

#[test]
#[ignore = "needs strace"]
fn a_killed_restore_leaves_the_old_project_or_the_new_or_one_that_does_not_start() {
    let (old, new, target) = (holding("1"), holding("2"), holding("1"));
    let [undo, restore] =
        [&old, &new].map(|from| format!("restore --replace {}", back_up(from, "")));
    let unfinished = Cell::new(0);
    let kills = at_each("rename renameat fsync syncfs unlink", |call, number| {
        let is_killed = is_killed_at(&target, &restore, call, number);
        let read = target.lf("kv get text k");
        if read.status.success() {
            assert_holds(&target, read.stdout.trim());
        } else {
            assert_mentions(read.stderr, &["has not finished", "lf restore --replace"]);
            unfinished.set(unfinished.get() + 1);
        }
        target.lf(&undo).exits(0);
        assert_holds(&target, "1");
        is_killed
    });
    println!("{kills} kills, of which {} left the restore unfinished", unfinished.get());
    assert!(unfinished.get() > 0);
    target.sh("! find . -name '.lf-restore*' | grep .");
}
