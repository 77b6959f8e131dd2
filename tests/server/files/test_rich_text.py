from affineur.files import open_rows


def node(kind, *content, **attributes):
    children = [{"type": "text", "text": each} if isinstance(each, str) else each for each in content]
    return {"type": kind, "content": children, "attrs": attributes}


def test_jiras_rich_text_reads_as_it_is_shown(saved):
    greeting = ["Bonjour ", node("mention", id="7", text="@Léa"), node("hardBreak"), "co", "lis "]
    inline = [node("emoji", shortName=":box:"), node("status", text=" PERDU "), node("date", timestamp="1798761600000")]
    description = node(
        "doc",
        node("paragraph", *greeting, *inline),
        node("bulletList", node("listItem", node("paragraph", "un")), node("listItem", node("paragraph", "deux"))),
        node("table", node("tableRow", node("tableCell", node("paragraph", node("inlineCard", url="a.example"))))),
        node("mediaSingle", node("media", url="b.example")),
        node("expand", node("codeBlock", "x = 1"), title="Trace"),
        node("taskList", node("taskItem", "rappeler"), node("taskList", node("taskItem", "demain"))),
    )
    issues = [{"fields": {"description": each}} for each in (description, node("doc"), None)]
    with open_rows(saved("t.json", {"issues": issues})) as rows:
        assert [row.text for row in rows] == [
            "Bonjour @Léa\ncolis :box: PERDU 2027-01-01\nun\ndeux\na.example\nTrace\nx = 1\nrappeler\ndemain",
            None,
            None,
        ]
