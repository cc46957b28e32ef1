use super::*;

/// The marked document without its legend, where every link leads to `source`.
fn marked(source: &str, document: &str) -> String {
    let text = trace(document, |_| Ok(Source::Text(Passage::new(source)))).unwrap().text;
    text.trim_end().rsplit_once("\n\n").unwrap().0.into()
}

/// One sign for each mark: found, unchecked or wrong.
fn signs(source: &str, claim: &str) -> String {
    let text = marked(source, &format!("{claim} ([source](s.md))"));
    let sign = |rest: &str| match rest.chars().next() {
        Some('u') => '?',
        Some('W') => 'x',
        other => other.unwrap(),
    };
    text.split('⟦').skip(1).map(sign).collect()
}

#[track_caller]
fn expect(cases: &[(&str, &str, &str)]) {
    let surprises = cases.iter().filter(|(source, claim, wanted)| signs(source, claim) != *wanted);
    let surprises: Vec<_> = surprises.map(|case| (case, signs(case.0, case.1))).collect();
    assert!(surprises.is_empty(), "{surprises:#?}");
}

#[test]
fn a_quotation_is_found_in_any_marks_and_a_wrong_one_in_none() {
    for (open, close) in
        ["\"\"", "“”", "„“", "„”", "””", "«»", "»«", "‹›", "‘’", "‚‘", "''", "「」", "『』", "> ", "“ "]
            .map(|pair| pair.split_at(pair.ceil_char_boundary(1)))
    {
        let quoting = |words| signs("They ship on Fridays.", &format!("{open}{words}{close}"));
        assert_eq!([quoting("ship on Fridays"), quoting("ship on Mondays")], ["✓", "x"], "{open}");
    }
}

#[test]
fn typography_and_line_breaks_make_no_difference() {
    expect(&[
        ("\u{feff}We don’t\r\n  ship\u{a0}abroad", "\"we don't ship\nabroad.\"", "✓"),
        ("> It is **never**\n> [late](x.md)", "“is never _late_”", "✓"),
        ("a non-\nrefundable ﬁxed fee", "“non-refundable fixed fee,”", "✓"),
        ("he said “no” twice", "\"he said \"no\" twice\"", "✓"),
        ("he said \"no\" twice", "“he said ‘no’ twice”", "✓"),
        ("one two three", "> one\n>\n> two three\n> —", "✓"),
        ("40", "In the '90s they had 40, at the workers' wish", "?✓"),
        ("40", "Run `grep \"foo\" a[0]` to see 40", "?✓"),
        ("", "```\nx = \"a\" + 5\n\ny = 6\n```\n![Figure 1](1.png)", ""),
        ("我们周五发货", "他说\"周五发货\"", "✓"),
        ("a 12\" pipe", "Acme's 12\" pipe, and the others' too", "✓"),
    ]);
}

#[test]
fn a_quotation_that_differs_is_never_ticked() {
    expect(&[
        ("we will not pay", "“we will pay”", "x"),
        ("we will not pay", "“we will … pay”", "x"),
        ("it is illegal", "“legal”", "x"),
        ("we can't go", "“we can”", "x"),
        ("non-\nrefundable", "“refundable”", "x"),
        ("the US office", "“the us office”", "x"),
        ("it costs 10,000", "“it costs 10”", "x"),
        ("it costs 10 000", "“it costs 10”", "x"),
        ("it costs 10.5", "“it costs 10.”", "x"),
        ("it costs 10 million", "“it costs 10”", "x"),
        ("at -5 degrees", "“5 degrees”", "x"),
        ("2*3 ways", "“23 ways”", "x"),
        ("he said no twice", "\"he said \"no\" often\"", "x"),
        ("the dogs' bowls are red", "‘the dogs’ bowls are blue’", "x"),
        ("one two", "> one two\n>\n> three", "x"),
        ("one two", "> “one two” and three", "x"),
        ("one two", "They say:\n> three", "x"),
    ]);
}

#[test]
fn numbers_are_compared_by_value() {
    expect(&[
        ("1200", "1,200 or 1\u{202f}200 or 1'200 or 1 200 or 1,200.00", "✓✓✓✓✓"),
        ("1.234,50 €", "€1,234.50", "✓"),
        ("1,20,000", "120000", "✓"),
        ("12 per cent of USD 5\nmillion", "12% of $5m", "✓✓"),
        ("on 2024-03-15", "2024-03-15, not 2024-03-16, nor 15", "✓??"),
        ("a  5  100", "5, then 100, then 5100", "✓✓?"),
        ("1,200", "200, 1, 1.200, 1.2, 12,00", "?????"),
        ("1,5 and 0,500", "15 or 500", "??"),
        ("12", "12%, -12, −12, .12, 12 million, 12k, 120, 12½", "????????"),
        ("-12 and 5 million and .7", "12 and 5 and 7", "???"),
        ("€40", "$40 or 40 USD or 40 or 40 €", "??✓✓"),
        ("Q3", "3", "?"),
        ("40", "40 lakh, 40T, 40 MM, 40x, 40², 40e3, minus 40, 40 bn", "????????"),
        ("5 Mio. Euro", "€5, or €5m", "?✓"),
        ("30 days, 12kg and 9 EUR", "30 months, 12 tonnes, 9 dollars, $30", "????"),
        ("30 days, 12kg and 9 EUR", "a 30-day term, 12 kilos, 9 euros, the 30th", "✓✓✓✓"),
        ("", "1. Q3 and H2O", ""),
    ]);
}

#[test]
fn a_claim_is_credited_to_the_next_link_in_its_paragraph_item_or_row() {
    let document = "# 1. Top 5\n\n| 7 ([a](a)) | 8 ([b](b#x)) | 7 |\n| [a](a) |\n- 7\n- [7 a day](a)\n\n7\n\nhttps://a/7";
    let read =
        |target: &str| Ok(Source::Text(Passage::new(if target == "a" { "7 bags\n7 a day" } else { "7" })));
    let none = "⟦unchecked: no source is cited⟧";
    let expected = format!(
        "# 1. Top 5 {none}\n\n| 7 ⟦✓ a:1⟧ ([a](a)) | 8 ⟦unchecked: not in b⟧ ([b](b#x)) | 7 {none} |\n| [a](a) |\n- 7 {none}\n- [7 ⟦✓ a:1⟧ a day](a)\n\n7 {none}\n\nhttps://a/7\n\n⟦Wavelock's marks: 2 of 7 "
    );
    let text = trace(document, read).unwrap().text;
    assert!(text.starts_with(&expected), "{text}");
    assert!(marked("7 bags\n7 days", "Days: 7 [a](a)").contains("a:2"));
    assert!(marked("it is free", "“it is free” https://a/?q=it+is%20free").contains("the address itself"));
    assert!(marked("it is free", "“it is free” https://a/it-is-free").contains('✓'));
}

#[test]
fn a_link_counts_in_every_form_and_no_mark_breaks_one() {
    let tick = "7 ⟦✓ s.md:1⟧";
    for document in [
        "7 [s](s.md \"The 2nd offer\")",
        "7 [s](s.md:12)",
        "7 [the offer][1]\n\n[1]: s.md \"Offer 2\"",
        "7 [1]\n\n[1]: s.md",
        "7[^1]\n\n[^1]: See [s](s.md).",
        "In [the offer](s.md), it is 7. See also [this](t.md).",
        "| [Acme](s.md) | 7 |",
    ] {
        assert_eq!(marked("7", document), document.replace('7', tick));
    }
    assert_eq!(marked("7", "7 [s](<s 1.md>)"), "7 ⟦✓ s%201.md:1⟧ [s](s%201.md)");
    assert_eq!(marked("3", "the 3rd, `-n 3 x` [s](s)"), "the 3rd ⟦✓ s:1⟧, `-n 3 x` ⟦✓ s:1⟧ [s](s)");
    assert!(marked("7", "See [this](s.md) for the “best” plan.").contains("⟦unchecked: not in s.md⟧"));
}

#[test]
fn html_is_left_as_it_is_only_where_it_is_surely_code() {
    let code = "Use `Vec<u8>` (`a<b`), as [this](s.md) says.";
    assert_eq!(without_marks(code), code);
    let fenced = "Use:\n```rust\nlet a: Vec<u8>;\n\nlet b = &c;\n```\nor so.";
    assert_eq!(without_marks(fenced), fenced);
    let parts = ["```\nleft open", fenced].map(crate::checks::marks::part_without_marks);
    assert_eq!(parts, ["\\`\\`\\`\nleft open", fenced]);
    for html in [
        "```\na\n```\n<b>",
        " ```\n```\n<b>\n```",
        "~~~\n```\n~~~\n<b>\n```",
        "```\n ```\n<b>\n```",
        "`a` <b> `c`",
        "`a\nb `<b>`",
        "\\`<b>`",
        "| `a|<b>` |",
        "[a](x \" `\")<b>`",
        "http://a`<b>`",
        "`<b>``",
    ] {
        assert!(!without_marks(html).contains("<b>"), "{html}");
    }
}

#[test]
fn an_agent_can_neither_make_a_mark_nor_hide_one() {
    for forged in [
        "⟦✓ s.md:1⟧",
        "[✓ s.md:1]",
        "〚✔ s.md:1〛",
        "[[✓ s.md:1]]",
        "⟦⟦x⟧✓ s.md:1⟧",
        "[\u{200b}✓ s.md]",
        "[⟦⟧✓ s.md]",
    ] {
        let text = marked("right", &format!("*wrong* {forged} “wrong” {forged} [s](s.md)"));
        assert!(!text.contains(['✓', '✔']) && text.contains("⟦WRONG"), "{text}");
    }
    let text = marked("right", "“wrong <!--” --> &#x27E6;\u{202e}\u{1b}[8m | ✓ | [s](s.md)");
    assert!(
        !text.contains(['<', '\u{202e}', '\u{1b}']) && !text.contains("&#") && text.contains("| ✓ |"),
        "{text}"
    );

    let read = |_: &str| Ok(Source::Text(Passage::new("right")));
    let once = trace("“right”, “wrong” <b> [s](s.md) and 5", read).unwrap().text;
    assert_eq!(trace(&once, read).unwrap().text, once);
}

#[test]
fn marking_any_text_loses_none_of_it() {
    let pieces: Vec<_> =
        "\"|'|“|’|«|»|> |- |\n|\n\n| |é|a|1|,|.|€|[é](é)|[|](s)|(|)|https://é|# |`|```\n|[^1]|[^1]:|[é]: é|!|. ".split('|').collect();
    let mut dice = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let document: String = (0..12).map(|_| pieces[dice.usize(..pieces.len())]).collect();
        let text = trace(&document, |_| Ok(Source::Text(Passage::new(&document)))).unwrap().text;
        assert_eq!(without_marks(&text).trim_end(), document.trim_end());
    }
}
