//! `@lf/tesseract`: fills the `ocr` slot with the programs of Tesseract and Poppler.

mod format;
mod programs;

use std::fs::File;
use std::io::Write;
use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use lf_kit::protocol::slots::{GetOcrPrices, OcrPrices, OcrText, ReadOcr};
use lf_kit::protocol::{code, display_duration, parse_duration};
use lf_kit::{Ctx, Error, Module, Result, Slot};
use tokio::sync::Semaphore;

use format::Format;

const MOST_RUNNING: usize = 4;
const MOST_ADMITTED: usize = 64;
/// Just short of the default `callTimeout`, so that the host is told why a read ended.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(9 * 60);

/// The module, ready to run.
pub fn module() -> Module {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    let reader = Arc::new(Reader {
        admitted: Semaphore::new(MOST_ADMITTED),
        running: Semaphore::new(cores.min(MOST_RUNNING)),
    });
    Module::core("@lf/tesseract", Slot::Ocr)
        .about("Tesseract", "Reads the text of images and scanned PDFs, on this machine.")
        .on(move |ctx, request: ReadOcr| Arc::clone(&reader).read(ctx, request))
        .on(|_, _: GetOcrPrices| async { Ok(OcrPrices { per_page: 0.0 }) })
}

struct Reader {
    /// Reads that run or wait.
    admitted: Semaphore,
    /// Programs that run. A read takes a turn for each page, so a long one holds up no other.
    running: Semaphore,
}

impl Reader {
    async fn read(self: Arc<Self>, ctx: Ctx, request: ReadOcr) -> Result<OcrText> {
        let languages = setting(&ctx, "languages", parse_languages)?.unwrap_or("eng".into());
        let timeout = setting(&ctx, "timeout", parse_duration)?.unwrap_or(DEFAULT_TIMEOUT);
        let _place = self.admitted.try_acquire().map_err(|_| {
            let message = format_args!("{MOST_ADMITTED} reads are under way; try again later");
            Error::new(code::OVERLOADED, message).retryable(true)
        })?;
        let (format, file) = tokio::task::spawn_blocking(move || spool(&request.bytes)).await??;
        let reading = tokio::time::timeout(timeout, self.pages(format, &file, &languages));
        let pages = reading.await.map_err(|_| {
            let limit = display_duration(timeout);
            let advice = "send fewer pages, or raise the setting `timeout`";
            Error::new(code::TIMEOUT, format_args!("the read took over {limit}; {advice}"))
        })??;
        let text = pages.join("\n\n").trim().to_owned();
        Ok(OcrText { text, pages: pages.len() as u32, cost: Vec::new() })
    }

    async fn pages(&self, format: Format, file: &File, languages: &str) -> Result<Vec<String>> {
        if let Format::Image { pages } = format {
            return self.in_turn(programs::recognize(file, pages, languages)).await;
        }
        let mut pages = Vec::new();
        for (page, side) in (1..).zip(self.in_turn(programs::measure(file)).await?) {
            let image = self.in_turn(programs::draw(file, page, side)).await?;
            pages.extend(self.in_turn(programs::recognize(&image, 1, languages)).await?);
        }
        Ok(pages)
    }

    async fn in_turn<T>(&self, program: impl Future<Output = Result<T>>) -> Result<T> {
        let _turn = self.running.acquire().await?;
        program.await
    }
}

/// Puts a document in a file, which each program in turn has as its stdin.
fn spool(bytes: &[u8]) -> Result<(Format, File)> {
    let (format, mut file) = (Format::of(bytes)?, tempfile::tempfile()?);
    file.write_all(bytes)?;
    Ok((format, file))
}

fn setting<T>(ctx: &Ctx, name: &str, parse: fn(&str) -> Result<T, String>) -> Result<Option<T>> {
    let value = ctx.settings().get(name);
    let parsed = value.map(|it| it.as_str().ok_or_else(|| "expected text".into()).and_then(parse));
    parsed.transpose().map_err(|problem| {
        Error::failed(format_args!("the setting `{name}`: {problem}")).retryable(false)
    })
}

/// As Tesseract takes them. It makes a path of each, so none may hold a dot or a slash.
fn parse_languages(text: &str) -> Result<String, String> {
    let names: Vec<_> = text.split(['+', ',', ' ']).filter(|name| !name.is_empty()).collect();
    let is_name = |name: &&str| name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
    match !names.is_empty() && names.iter().all(is_name) {
        true => Ok(names.join("+")),
        false => Err("expected Tesseract's names for languages, such as `eng+deu`".into()),
    }
}
