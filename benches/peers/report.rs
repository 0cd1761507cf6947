//! Runs contenders in turns, and prints medians, spread and ratios.

use anyhow::Result;
use comfy_table::{Table, presets};

/// A name, and one round of work that gives a figure for each of `N` measures.
pub type Contender<'a, const N: usize> = (&'a str, Box<dyn FnMut() -> Result<[f64; N]> + 'a>);

/// Prints a table whose last column is the first contender's median divided by each other's.
pub fn compare<const N: usize>(
    title: &str,
    measures: [&str; N],
    rounds: usize,
    mut contenders: Vec<Contender<N>>,
) -> Result<()> {
    let mut samples = vec![Vec::new(); contenders.len()];
    for round in 0..rounds {
        // Each round starts with a different contender, so that none always goes first.
        for turn in 0..contenders.len() {
            let index = (round + turn) % contenders.len();
            samples[index].push(contenders[index].1()?);
        }
    }

    let mut table = Table::new();
    let first = contenders.first().map_or("", |(name, _)| name);
    table.load_style(presets::ASCII_MARKDOWN);
    table.set_header(["", "", "median", "least", "most", &format!("{first} ÷ this")]);
    for (column, measure) in measures.into_iter().enumerate() {
        let mut reference = None;
        for ((name, _), samples) in contenders.iter().zip(&samples) {
            let mut figures: Vec<_> = samples.iter().map(|sample| sample[column]).collect();
            let middle = median(&mut figures);
            let ratio =
                reference.map_or(String::new(), |first: f64| format!("{:.2}", first / middle));
            let label = if reference.is_none() { measure } else { "" };
            reference.get_or_insert(middle);
            let [middle, least, most] =
                [middle, figures[0], figures[figures.len() - 1]].map(figure);
            table.add_row([label, name, &middle, &least, &most, &ratio]);
        }
    }
    println!("\n{title} ({rounds} rounds)\n\n{table}");
    Ok(())
}

/// Sorts `figures`, which must not be empty.
pub fn median(figures: &mut [f64]) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

fn figure(value: f64) -> String {
    format!("{value:.*}", if value < 10.0 { 2 } else { usize::from(value < 100.0) })
}
