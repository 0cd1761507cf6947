//! The documents that the cases read, made afresh by Poppler from PDFs that are written here.

use std::io::Cursor;
use std::process::Command;

use tiff::encoder::{TiffEncoder, colortype::Gray8};

pub const LINES: [&str; 2] = ["Invoice 4711 is overdue", "Please pay within ten days"];
/// Each page is 360 by 72 points, and is drawn at 200 dpi.
const WIDTH: u32 = 1000;
const HEIGHT: u32 = 200;

pub fn named(name: &str) -> Vec<u8> {
    match name {
        "png" | "jpeg" => draw(LINES[0], &format!("-{name}")),
        "two-page tiff" => tiff(WIDTH, HEIGHT, &LINES.map(pixels)),
        "blank tiff" => tiff(8, 8, &[vec![255; 64]]),
        "101-page tiff" => tiff(1, 1, &vec![vec![255]; 101]),
        "scanned pdf" => pdf(&LINES.map(scanned_page)),
        "101-page pdf" => pdf(&vec![page(""); 101]),
        "cut pdf" => b"%PDF-1.4\n1 0 obj".to_vec(),
        "cut png" => draw(LINES[0], "-png")[..200].to_vec(),
        "vast png" => {
            let side = 30_000_u32.to_be_bytes();
            [&b"\x89PNG\r\n\x1a\n\0\0\0\x0dIHDR"[..], &side, &side, &[8, 0, 0, 0, 0]].concat()
        }
        "file list" => b"BMW.png\nscan.png\n".to_vec(),
        "nothing" => Vec::new(),
        _ => panic!("no document is named `{name}`"),
    }
}

fn draw(line: &str, format: &str) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, pdf(&[page(&format!("BT /F 24 Tf 20 28 Td ({line}) Tj ET"))])).unwrap();
    let drawn = Command::new("pdftoppm").args(["-r", "200", format]).arg(file.path()).output();
    let drawn = drawn.expect("install poppler-utils");
    assert!(drawn.status.success(), "{}", String::from_utf8_lossy(&drawn.stderr));
    drawn.stdout
}

/// A byte of grey for each pixel.
fn pixels(line: &str) -> Vec<u8> {
    let header = format!("P5\n{WIDTH} {HEIGHT}\n255\n");
    draw(line, "-gray").strip_prefix(header.as_bytes()).unwrap().to_vec()
}

fn tiff(width: u32, height: u32, pages: &[Vec<u8>]) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    let mut encoder = TiffEncoder::new(&mut file).unwrap();
    pages.iter().for_each(|page| encoder.write_image::<Gray8>(width, height, page).unwrap());
    file.into_inner()
}

/// A page that holds a picture of the line, and no text.
fn scanned_page(line: &str) -> String {
    let image = format!("/W {WIDTH} /H {HEIGHT} /CS /G /BPC 8 /F /AHx");
    page(&format!("360 0 0 72 0 0 cm BI {image} ID {}> EI", hex::encode(pixels(line))))
}

fn page(content: &str) -> String {
    format!("<< /Length {} >>\nstream\n{content}\nendstream", content.len())
}

fn pdf(pages: &[String]) -> Vec<u8> {
    let kids: Vec<_> = (0..pages.len()).map(|index| format!("{} 0 R", 3 + 2 * index)).collect();
    let font = "<< /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>";
    let mut objects = vec![
        "<< /Type /Catalog /Pages 2 0 R >>".to_owned(),
        format!("<< /Type /Pages /Count {} /Kids [{}] >>", pages.len(), kids.join(" ")),
    ];
    for content in pages {
        let own = format!("/MediaBox [0 0 360 72] /Contents {} 0 R", objects.len() + 2);
        objects.push(format!("<< /Type /Page /Parent 2 0 R /Resources {font} {own} >>"));
        objects.push(content.clone());
    }
    let size = objects.len() + 1;
    let mut body = "%PDF-1.4\n".to_owned();
    let mut table = format!("xref\n0 {size}\n0000000000 65535 f \n");
    for (number, object) in (1..).zip(objects) {
        table += &format!("{:010} 00000 n \n", body.len());
        body += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    let trailer = format!("trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{}", body.len());
    format!("{body}{table}{trailer}\n%%EOF\n").into_bytes()
}
