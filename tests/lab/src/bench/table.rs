use std::fmt;

pub(super) const MEGABYTE: f64 = 1e6;

#[derive(Clone, Copy)]
pub(super) enum Ratio {
    /// How many times the first column's figure each other one is.
    OfFirst,
    /// How many times smaller than the first it is.
    Inverse,
}

/// Samples, shown as a Markdown table of medians.
pub(super) struct Table {
    title: &'static str,
    columns: Vec<&'static str>,
    rows: Vec<Row>,
}

struct Row {
    name: String,
    ratio: Ratio,
    samples: Vec<Vec<f64>>,
}

impl Table {
    pub(super) fn new(title: &'static str, columns: &[&'static str]) -> Self {
        Self { title, columns: columns.into(), rows: Vec::new() }
    }

    pub(super) fn add(&mut self, name: &str, ratio: Ratio, column: usize, sample: f64) {
        eprintln!("{}: {name}: {}", self.columns[column], rounded(sample));
        let index = self.rows.iter().position(|row| row.name == name).unwrap_or_else(|| {
            self.rows.push(Row { name: name.into(), ratio, samples: vec![Vec::new(); self.columns.len()] });
            self.rows.len() - 1
        });
        self.rows[index].samples[column].push(sample);
    }
}

pub(super) fn quantile(samples: &[f64], share: f64) -> Option<f64> {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted.get((share * sorted.len() as f64) as usize).copied()
}

/// At least three digits.
fn rounded(number: f64) -> String {
    format!("{number:.*}", usize::from(number < 100.0) + usize::from(number < 10.0))
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| {} | {} |\n|{}", self.title, self.columns.join(" | "), "---|".repeat(self.columns.len() + 1))?;
        for Row { name, ratio, samples } in &self.rows {
            let medians: Vec<_> = samples.iter().map(|samples| quantile(samples, 0.5)).collect();
            let cell =
                |(column, median): (usize, &Option<f64>)| match (*median, medians[0].filter(|_| column > 0), ratio) {
                    (None, ..) => String::new(),
                    (Some(own), None, _) => rounded(own),
                    (Some(own), Some(first), Ratio::OfFirst) => format!("{} ({}x)", rounded(own), rounded(own / first)),
                    (Some(own), Some(first), Ratio::Inverse) => format!("{} ({}x)", rounded(own), rounded(first / own)),
                };
            writeln!(f, "| {name} | {} |", medians.iter().enumerate().map(cell).collect::<Vec<_>>().join(" | "))?;
        }
        Ok(())
    }
}
