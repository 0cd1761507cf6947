//! Runs Tesseract and Poppler.
//!
//! Their input and output are unnamed temporary files, so no other user can open them, and none
//! outlasts this process however it ends.

use std::fs::File;
use std::io::{ErrorKind, Read, Seek};

use lf_kit::{Error, Result};
use tokio::process::Command;

use crate::format::{MAX_PAGES, check_pages, unreadable};

const DOTS_PER_POINT: f64 = 300.0 / 72.0;
/// In pixels. A larger page of a PDF is drawn at a lower resolution.
const MAX_SIDE: f64 = 5000.0;
const MAX_STDOUT_BYTES: u64 = 16 << 20;
const MAX_STDERR_BYTES: u64 = 1000;

/// The longer side of each page of a PDF, in points.
pub(crate) async fn page_sizes(pdf: &File) -> Result<Vec<f64>> {
    let last = (MAX_PAGES + 1).to_string();
    let output = run("pdfinfo", &["-f", "1", "-l", &last, "-"], pdf).await?;
    let report = text(&output, MAX_STDOUT_BYTES)?;
    // The document's title comes before this line, and may say anything.
    let (_, pages) = report.rsplit_once("Pages:").ok_or_else(|| unreadable("it has no pages"))?;
    let side = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["Page", _, "size:", width, "x", height, ..] => {
            Some(width.parse().unwrap_or(f64::MAX).max(height.parse().unwrap_or(f64::MAX)))
        }
        _ => None,
    };
    let sides: Vec<_> = pages.lines().filter_map(side).collect();
    check_pages(sides.len())?;
    Ok(sides)
}

/// An image of one page, counted from 1.
pub(crate) async fn render_page(pdf: &File, page: usize, side: f64) -> Result<File> {
    let (page, pixels) = (page.to_string(), (side * DOTS_PER_POINT).clamp(1.0, MAX_SIDE));
    let pixels = format!("{pixels:.0}");
    let args = ["-f", &page, "-l", &page, "-scale-to", &pixels, "-cropbox", "-gray", "-"];
    run("pdftoppm", &args, pdf).await
}

/// The text of each of an image's `pages`.
pub(crate) async fn recognize(image: &File, pages: usize, languages: &str) -> Result<Vec<String>> {
    let output = run("tesseract", &["stdin", "stdout", "-l", languages], image).await?;
    let text = text(&output, MAX_STDOUT_BYTES)?;
    let mut texts = text.split('\x0c').map(str::trim);
    Ok((0..pages).map(|_| texts.next().unwrap_or_default().to_owned()).collect())
}

/// Runs `program` on `input`, and returns its stdout. Dropping the future kills the program.
async fn run(program: &str, args: &[&str], mut input: &File) -> Result<File> {
    let (output, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    input.rewind()?;
    let mut command = Command::new(program);
    // Tesseract's threads spin, and slow each other down when several pages are read at once.
    command.args(args).env("OMP_THREAD_LIMIT", "1").kill_on_drop(true);
    command.stdin(input.try_clone()?).stdout(output.try_clone()?).stderr(stderr.try_clone()?);
    let status = command.status().await.map_err(|error| match error.kind() {
        ErrorKind::NotFound => not_installed(format_args!(
            "`{program}` is not on PATH; install the packages tesseract-ocr and poppler-utils"
        )),
        _ => Error::failed(format_args!("cannot run `{program}`: {error}")),
    })?;
    let stderr = text(&stderr, MAX_STDERR_BYTES)?;
    // If one of several languages is missing, Tesseract carries on and misreads the text.
    let missing = stderr.lines().find_map(|line| line.strip_prefix("Failed loading language "));
    if let Some(language) = missing {
        return Err(not_installed(format_args!(
            "Tesseract lacks the language {language}; install its package, such as \
             tesseract-ocr-deu for 'deu', or correct the setting `languages`"
        )));
    }
    let stderr = stderr.split_whitespace().collect::<Vec<_>>().join(" ");
    match status.code() {
        Some(0) => Ok(output),
        Some(_) => Err(unreadable(format_args!("{program}: {stderr}"))),
        None => Err(Error::failed(format_args!("`{program}` ended with {status}: {stderr}"))),
    }
}

fn not_installed(message: impl std::fmt::Display) -> Error {
    Error::failed(message).retryable(false)
}

fn text(mut file: &File, limit: u64) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
