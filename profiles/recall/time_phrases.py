"""The vocabulary of periods.py."""

MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
WEEKDAY_NUMBERS = {
    **{name: number for number, name in enumerate(WEEKDAYS)},
    **{
        week + day: min(number, 6)
        for week in ("周", "週", "星期", "礼拜", "禮拜")
        for number, day in enumerate("一二三四五六日天")
    },
    **{f"{day}曜": number for number, day in enumerate("月火水木金土日")},
    **{f"{day}요일": number for number, day in enumerate("월화수목금토일")},
}
# The first month of each, in the northern hemisphere.
SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}
DIRECTIONS = {"last": -1, "past": -1, "previous": -1, "this": 0, "next": 1, "coming": 1, "上": -1, "下": 1}
UNITS = {"天": "day", "日": "day", "周": "week", "週": "week", "星期": "week", "月": "month", "年": "year"}
_UP_TO_NINETEEN = """one two three four five six seven eight nine ten
eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"""
TENS = {"twenty": 20, "thirty": 30, "forty": 40, "fifty": 50, "sixty": 60, "seventy": 70, "eighty": 80, "ninety": 90}
COUNTS = {
    **{word: number for number, word in enumerate(_UP_TO_NINETEEN.split(), 1)},
    **{word: number for number, word in enumerate("一二三四五六七八九十", 1)},
    "a": 1,
    "an": 1,
    "couple": 2,
    "few": 3,
    "several": 4,
    "两": 2,
    "兩": 2,
}

# Phrases that mean a whole unit of the calendar, so many units from now.
_FIXED = {
    ("day", -2): "day before yesterday|前天|一昨日|おととい|그저께|anteayer|avant-hier|vorgestern",
    ("day", -1): "yesterday|last night|昨天|昨晚|昨日|昨夜|きのう|어제|เมื่อวาน|ayer|anoche|ontem|gestern|вчера",
    ("day", 0): "today|tonight|this morning|this afternoon|this evening|今天|今晚|今早|今日|今朝|今夜|오늘|วันนี้|hoy|hoje"
    "|aujourd'hui|heute|сегодня",
    ("day", 1): "tomorrow|明天|明晚|明早|明日|내일|พรุ่งนี้|amanhã|demain|завтра",
    ("day", 2): "day after tomorrow|后天|後天|明後日|모레|pasado mañana|après-demain|übermorgen",
    ("week", -2): "week before last|上上周|上上週",
    ("week", -1): "上周|上週|上星期|上个星期|上個星期|上礼拜|先週|지난주|지난 주|สัปดาห์ที่แล้ว|semana pasada",
    ("week", 0): "这周|這週|本周|本週|这星期|这个星期|這個星期|今週|이번 주|이번주|สัปดาห์นี้|esta semana",
    ("week", 1): "下周|下週|下星期|下个星期|下個星期|下礼拜|来週|다음 주|다음주|สัปดาห์หน้า|próxima semana",
    ("weekend", -1): "上周末|上週末|上个周末|先週末",
    ("weekend", 0): "这周末|這週末|这个周末|本周末|今週末",
    ("weekend", 1): "下周末|下週末|下个周末|来週末",
    ("month", -1): "上个月|上個月|上月|先月|지난달|지난 달|เดือนที่แล้ว|mes pasado",
    ("month", 0): "这个月|這個月|本月|今月|이번 달|เดือนนี้|este mes",
    ("month", 1): "下个月|下個月|下月|来月|다음 달|เดือนหน้า|próximo mes",
    ("year", -1): "去年|昨年|작년|ปีที่แล้ว|año pasado",
    ("year", 0): "今年|올해|ปีนี้|este año",
    ("year", 1): "明年|来年|내년|ปีหน้า|próximo año",
}
FIXED = {phrase: meaning for meaning, phrases in _FIXED.items() for phrase in phrases.split("|")}
