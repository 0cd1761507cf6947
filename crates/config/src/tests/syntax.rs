use super::*;

#[test]
fn scalars_stay_as_typed() {
    let long = "123456789012345678901234567890";
    for typed in ["1.10", "007", "0x1F", "1e3", "true", "True", "no", "+1", ".inf", "-0", long] {
        let folder = Folder::with_module(&format!(
            "kind: core\ncommand: [a, {typed}]\nenv:\n  A: &a {typed}\nsettings: {{{typed}: *a}}"
        ))
        .secrets(&format!("m: {{module: m, token: {typed}}}"));
        let (spec, process) = (folder.spec(), folder.process());
        assert_eq!(
            process.program,
            Program::Command { program: "a".into(), args: vec![typed.into()] }
        );
        assert_eq!(process.env["A"], typed);
        assert_eq!(spec.settings[typed], typed);
        assert_eq!(spec.install["token"].expose(), typed);
    }
}

#[test]
fn a_bom_and_crlf_change_nothing() {
    let yaml = "name: m # mine\ncommand: a\nenv:\n  A: |\n    one\n    two\n";
    let saved = |yaml: &str| format!("\u{feff}{}", yaml.replace('\n', "\r\n"));
    let folder = Folder::new("").module("m", yaml);
    let plain = folder.spec();
    assert_eq!(folder.module("m", &saved(yaml)).spec(), plain);
    Folder::new(&saved("listen: 1\n\nbogus: 1\n")).refuses(&["lf.yaml:3: bogus"]);
}

#[test]
fn own_keys_win_a_merge_and_then_earlier_sources() {
    let folder = Folder::with_module(
        "x-a: &a {A: a, B: a, D: a}\nx-b: &b {<<: {C: b}, B: b}\nx-run: &run {command: a}\n\
         <<: *run\nenv: {A: own, <<: [*a, *b], D: }",
    );
    let env: Vec<_> = folder.process().env.into_iter().map(|(name, value)| name + &value).collect();
    assert_eq!(env, ["Aown", "Ba", "Cb"]);
    Folder::new("<<: text").refuses(&["lf.yaml:1: <<: only mappings can be merged"]);
}

#[test]
fn duplicate_keys_are_found_at_any_depth_and_reported_once() {
    Folder::new("listen: 1\nx-a: &a\n  - b: 1\n    'b': 2\nx-b: [*a, *a]\nlisten: 2\nbogus: 1")
        .refuses(&[
            "lf.yaml:4: x-a.b: duplicate key, first on line 3",
            "lf.yaml:6: listen: duplicate key, first on line 1",
            "lf.yaml:7: bogus: unknown key",
        ]);
}

#[test]
fn keys_cannot_pass_for_line_numbers_or_reach_the_terminal() {
    Folder::new("\"captured at line 9 column 1\": 1\n\"a\\e[2J\\n\": 1")
        .refuses(&["lf.yaml:1: captured at", r"lf.yaml:2: a\u{1b}[2J\n: unknown key"]);
}

#[test]
fn what_is_not_one_yaml_mapping_is_refused() {
    Folder::new("- a").refuses(&["lf.yaml:1: expected a mapping (`key: value`), found a list"]);
    Folder::new("listen: 1\n---\nlisten: 2").refuses(&["several YAML documents"]);
    Folder::new("team: {{ id }}").refuses(&["lf.yaml:1: a key must be text"]);
    Folder::new("").file("lf.yaml", b"\xff\xfea\0").refuses(&["not UTF-8"]);
    let folder = Folder::new("");
    fs::remove_file(folder.root.join("lf.yaml")).unwrap();
    nix::unistd::mkfifo(&folder.root.join("lf.yaml"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    folder.refuses(&["not a regular file"]);
}

#[test]
fn a_file_may_hold_one_mebibyte_and_no_more() {
    Folder::new(&"#".repeat(1 << 20)).refuses(&[]);
    Folder::new(&"#".repeat((1 << 20) + 1)).refuses(&["larger than the limit of 1 MiB"]);
}

#[test]
fn alias_bombs_are_refused() {
    let level = |n: usize| format!("x-{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    let laughs = format!("x-0: &a0 [a]\n{}", (1..12).map(level).collect::<String>());
    let repeated = |value: String| format!("x-a: &a {value}\nx-b: [{}]", "*a,".repeat(20_000));
    for yaml in [
        laughs,
        repeated("a".repeat(200_000)),
        repeated(format!("1.{}", "0".repeat(200_000))),
        repeated(format!("[{}]", "a,".repeat(20_000))),
    ] {
        Folder::new(&yaml).refuses(&["too large"]);
    }
    Folder::new("x-a: &a [*a]").refuses(&["nested more than 64"]);
}

#[test]
fn deep_nesting_is_refused_however_its_brackets_are_disguised() {
    for step in ["[", "{a: ", "[\"]\",", "[']',", "[ #]\n", "[a'b,", "[\"\\\"]\",", "{a: '}', b: "]
    {
        let yaml = format!("# it's\nx-a: {}", step.repeat(1_000_000 / step.len()));
        let line = if step.contains('\n') { 66 } else { 2 };
        Folder::new(&yaml).refuses(&[&format!("lf.yaml:{line}: nested more than 64")]);
    }
    Folder::new(&format!("x-a:\n{}a", "- ".repeat(1000))).refuses(&["nested more than 64"]);
}

#[test]
fn stray_brackets_in_text_are_not_nesting() {
    let line = |n| format!("x-{n}: {{a: [\"[\", it's, 'b'], url: http://a/#b}} # [see {{a}}]\n");
    Folder::new(&(0..500).map(line).collect::<String>()).refuses(&[]);
}

#[test]
fn what_a_paste_leaves_behind_is_named() {
    Folder::new("```yaml\nlisten: 1\n```")
        .refuses(&["lf.yaml:1: invalid YAML: this is a Markdown"]);
    Folder::new("listen: 1\nteam:\u{a0}x\ntls: ~")
        .refuses(&["lf.yaml:2: invalid YAML: this line has a no-break"]);
}
