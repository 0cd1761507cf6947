//! Pictures of a line of text, as a PNG or as the pages of a PDF. They need no font and no program.

const WIDTH: usize = 640;
const HEIGHT: usize = 96;
/// The pixels in a unit of a letter's grid.
const UNIT: f32 = 6.0;

/// A letter's strokes, each a run of points, and each point two digits: x from 0 to 4 or 6, and y
/// from 0 down to 6. Only letters of straight lines are here.
fn strokes(letter: char) -> &'static [&'static str] {
    match letter {
        'A' => &["062046", "1434"],
        'E' => &["40000646", "0333"],
        'F' => &["400006", "0333"],
        'H' => &["0006", "4046", "0343"],
        'L' => &["000646"],
        'M' => &["0600366066"],
        'T' => &["0040", "2026"],
        'V' => &["002640"],
        'W' => &["0016305660"],
        _ => &[],
    }
}

/// A byte of grey for each pixel, black on white.
fn pixels(line: &str) -> Vec<u8> {
    let mut pixels = vec![255; WIDTH * HEIGHT];
    let mut left = 30.0;
    for letter in line.chars() {
        let mut right = left + 2.0 * UNIT;
        for stroke in strokes(letter) {
            let place = |digit: u8| f32::from(digit - b'0') * UNIT;
            let points = stroke.as_bytes().chunks(2);
            let points =
                Vec::from_iter(points.map(|xy| (left + place(xy[0]), 30.0 + place(xy[1]))));
            points.windows(2).for_each(|ends| draw(&mut pixels, ends[0], ends[1]));
            right = points.iter().fold(right, |right, point| right.max(point.0));
        }
        left = right + 2.0 * UNIT;
    }
    pixels
}

/// Draws a line five pixels wide.
fn draw(pixels: &mut [u8], from: (f32, f32), to: (f32, f32)) {
    for step in 0..=64_u8 {
        let along = |from: f32, to: f32| (from + (to - from) * f32::from(step) / 64.0) as usize;
        let (x, y) = (along(from.0, to.0), along(from.1, to.1));
        (y - 2..=y + 2).for_each(|y| pixels[y * WIDTH + x - 2..=y * WIDTH + x + 2].fill(0));
    }
}

pub fn png(line: &str) -> Vec<u8> {
    let rows = Vec::from_iter(pixels(line).chunks(WIDTH).flat_map(|row| [&[0], row].concat()));
    // One stored block of deflate, which holds up to 65,535 bytes.
    let size = rows.len() as u16;
    let (a, b) = rows.iter().fold((1, 0), |(a, b): (u32, u32), byte| {
        let a = (a + u32::from(*byte)) % 65521;
        (a, (b + a) % 65521)
    });
    let adler = (b << 16 | a).to_be_bytes();
    let data = [&[0x78, 1, 1][..], &size.to_le_bytes(), &(!size).to_le_bytes(), &rows, &adler];
    let [width, height] = [WIDTH, HEIGHT].map(|side| (side as u32).to_be_bytes());
    [
        b"\x89PNG\r\n\x1a\n".to_vec(),
        chunk(b"IHDR", &[&width[..], &height, &[8, 0, 0, 0, 0]].concat()),
        chunk(b"IDAT", &data.concat()),
        chunk(b"IEND", &[]),
    ]
    .concat()
}

fn chunk(kind: &[u8], data: &[u8]) -> Vec<u8> {
    let crc = kind.iter().chain(data).fold(u32::MAX, |crc, byte| {
        (0..8).fold(crc ^ u32::from(*byte), |crc, _| (crc >> 1) ^ ((crc & 1) * 0xedb8_8320))
    });
    [&(data.len() as u32).to_be_bytes(), kind, data, &(!crc).to_be_bytes()].concat()
}

/// A page for each line, which holds its picture at 288 dpi and no text.
pub fn pdf(lines: &[&str]) -> Vec<u8> {
    let (width, height) = (WIDTH / 4, HEIGHT / 4);
    let kids = String::from_iter((0..lines.len()).map(|page| format!("{} 0 R ", 3 + 3 * page)));
    let stream = |keys: &str, data: &str| {
        format!("<< {keys} /Length {} >>\nstream\n{data}\nendstream", data.len())
    };
    let mut objects = vec![
        "<< /Type /Catalog /Pages 2 0 R >>".to_owned(),
        format!("<< /Type /Pages /Count {} /Kids [{kids}] >>", lines.len()),
    ];
    for line in lines {
        let (contents, image) = (objects.len() + 2, objects.len() + 3);
        objects.push(format!(
            "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 {width} {height}] \
             /Contents {contents} 0 R /Resources << /XObject << /Scan {image} 0 R >> >> >>"
        ));
        objects.push(stream("", &format!("{width} 0 0 {height} 0 0 cm /Scan Do")));
        let keys = format!(
            "/Subtype /Image /Width {WIDTH} /Height {HEIGHT} /ColorSpace /DeviceGray \
             /BitsPerComponent 8 /Filter /ASCIIHexDecode"
        );
        objects.push(stream(&keys, &(hex::encode(pixels(line)) + ">")));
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
