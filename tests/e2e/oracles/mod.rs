//! What Outfitter works out by itself, compared with what helm makes of the same. No cluster is needed.

mod functions;
mod subcharts;
mod variables;
mod yaml;

use outfitter_lab::{Chart, Command, Output, Scratch, tools};

/// `helm template` of a chart, with a values file.
fn template(chart: &Chart, values: &[u8], flags: &str) -> Output {
    let home = Scratch::new("oracle");
    let helm = Command::isolated(&tools().helm, home.path()).args("template --kubeconfig /dev/null").args(flags);
    helm.arg(home.write("chart.tgz", chart.archive())).arg("--values").arg(home.write("values", values)).run()
}

/// A chart that prints what each of `templates` renders to.
fn printer(templates: &[&str]) -> Chart {
    let define = |(index, text)| format!("{{{{ define \"t{index}\" }}}}{text}{{{{ end }}}}");
    let print = |index| format!("#= {{{{ include \"t{index}\" . | b64enc }}}}\n");
    Chart::empty("oracle", "1.0.0")
        .file("templates/_all.tpl", &templates.iter().enumerate().map(define).collect::<String>())
        .file("templates/all.yaml", &format!("{}kind: None", (0..templates.len()).map(print).collect::<String>()))
}

fn printed(output: &Output) -> Vec<String> {
    let decode = |text: &str| base64::Engine::decode(&base64::prelude::BASE64_STANDARD, text.trim()).unwrap();
    let lines = output.stdout.lines().filter_map(|line| line.strip_prefix("#="));
    lines.map(|text| String::from_utf8_lossy(&decode(text)).into()).collect()
}
