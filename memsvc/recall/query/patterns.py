"""What recall knows of English and Japanese wording. The patterns read folded text."""

import re


def _any_of(english: str, japanese: str, flags: int = 0) -> re.Pattern[str]:
    # With ASCII boundaries, an English word is also found inside a Japanese sentence.
    return re.compile(rf"\b(?:{english})\b|{japanese}", re.ASCII | flags)


OVERVIEW = _any_of(
    r"(?:(?:can|could) you )?(?:summari[sz]e|recap|(?:walk|take) me through"
    r"|(?:(?:give|provide|write)(?: me)? )?an? (?:\w+ )?(?:summary|overview|recap|timeline) of"
    r"|(?:list )?(?:in (?:what|which|chronological) order|the (?:order|sequence) in which)"
    r"(?: (?:did )?i (?:brought up|bring up|raised))?)"
    r"|(?:^|can you )list(?= (?:the|all|my|in)\b)|in order(?! *\w)"
    r"|(?:across|throughout|over|in) (?:all )?(?:of )?our (?:conversation|chat|session)s?",
    "を?(?:要約し|まとめ|振り返っ|順番?に(?:並べ|教え))て(?:ください|くれる|ほしい|(?=[。！？!?]|$))"
    "|時系列で|どんな順番?で|これまでの(?:会話|やり取り)[でのを]",
    re.IGNORECASE,
)
"""Asks for a summary or a list. It says nothing of the subject, so it is cut from a query."""
FRAMING = _any_of(
    "(?:kind|type|sort)s? of|how (?:many|much|often)|mention(?:s|ed)?|sa(?:y|id)|tell|told"
    "|talk(?:ed)? about|discuss(?:ed)?|remind me|remember|please|thanks|recently",
    "あなた|わたし|私|僕|[言い]って(?:い?た|ました|なかった)?|言った|話して(?:い?た|くれた)?|話した"
    "|覚えて(?:い?る|い?ます)?|教えて(?:くれた|ください)?|について|ん?だっけ|っけ|だった|でした"
    "|ですか?|ました|ます|どんな|何|誰|って",
)
"""Words that only phrase a question. They are not used as keywords."""
ANY_EVENT = _any_of(
    r"happen\w*|going on|com(?:es?|ing) up|upcoming|plan(?:s|ned)?|schedul\w+|agenda|calendar"
    r"|any(?:thing)?|everything|things?|got|chat(?:ted)?|talk\w*|discuss\w*|summar\w+|recap|busy|free",
    "予定|スケジュール|用事|今後|出来事|会話|内容|話|続き|要約",
)
"""Words that name no subject, as in "What happened yesterday?" and 来週の予定は？"""

FIRST_PERSON = _any_of("i|me|my|mine|we|our|im|ive", "私|わたし|僕|俺|自分|うちの")
SECOND_PERSON = _any_of("you|your|yours|u", "あなた|そちら")

ABOUT_THE_ASSISTANT = _any_of(
    r"(?:did|had|were) you|your"
    r"|you(?:'ve| have| had)? (?:\w+ly )?(?:\w{2,}[^e\W]ed|said|told|gave|wrote|made|sent|were)",
    "あなた|(?:教え|勧め|すすめ|薦め|提案し|紹介し|説明し)て(?:くれた|もらった)",
)
"""The query asks for what the assistant said. A request such as "can you..." does not."""
ABOUT_THE_USER = _any_of("i|me|my|mine", "私|わたし|僕|俺|うちの")
ABOUT_OWN = _any_of("my|mine|our|am i", "(?:私|わたし|僕|俺)[のは]|うちの")
"""Unlike the "I" of "How do I exit vim?", these are about the one who asks."""
ABOUT_BOTH = _any_of(
    "you and i|you or i|you and me|you or me|me or you",
    "(?:私|僕)[とか]あなた|あなた[とか](?:私|僕)",
)

LOOKS_BACK = _any_of(
    r"did|was|were|had|have (?:i|we|you)|\w{2,}[^e\W]ed|said|told|earlier|so far",
    "っけ|[っしいべめれけえみ見来]た(?!い|ら)|んだ[^けろ]|[了过]|[었았했]",
)
LAST_SESSION = _any_of(
    r"(?<!the )last time|(?:last|previous) (?:session|conversation|chat|talk)|le(?:ft|ave) off"
    r"|last (?:talk|spoke|chat|discuss)\w*",
    "前回|この前(?!の.曜)|このあいだ|この間|さっき",
)
COMING_UP = _any_of("coming up|upcoming", "(?:今後|これから|近々|次)の?予定")
RELATIVE_DATE_WORDS = (
    "today tonight tomorrow next days week weekend month monday tuesday wednesday thursday friday"
    " saturday sunday あした あさって 今夜 今晩 明 来 週 曜 後 내일"
)
ASKS_WHEN = _any_of("^when|how long|(?:what|which) (?:date|day|month|year)", "いつ(?!も)")
TELLS_WHEN = _any_of(
    r"yesterday|today|tonight|tomorrow|ago|recently|just|since|20\d\d"
    r"|(?:mon|tues|wednes|thurs|fri|satur|sun)day"
    r"|(?:last|this|next) (?:morning|night|week|weekend|month|year|spring|summer|fall|winter)",
    r"[昨今明]日|[先今来][週月]|[去昨今来]年|曜日|\d月",
)
ALWAYS_OR_NEVER = _any_of(
    "always|never|whenever|from now on",
    "必ず|いつも|常に|絶対に|一度も|今後は|これからは|たこと[がは]?(?:ない|ありません)",
)
"""The mark of a standing instruction, or of a firm denial."""

PLEASANTRY = _any_of(
    "thank(?:s| you)(?: (?:so|very) much| a lot| again)? for(?: [a-z']+){1,4}"
    "|(?:that|it) work(?:s|ed)|(?:i'll|i will|will) (?:try|do)|a (?:million|ton|bunch)"
    "|thanks?|thx|ty|cheers|ok(?:ay)?|alright|all right|got it|i see|understood|great|cool|nice"
    "|perfect|awesome|wonderful|excellent|good|fine|sounds|makes sense|helpful|helps?|helped|much"
    "|(?:a )?lot|really|appreciated?|hi|hello|hey|bye|goodbye|see you|morning|afternoon|evening"
    "|night|lol|(?:ha)+|wow|oh|ah|no problem|many|take care|have a \\w+ day",
    "(?:\\S{1,8}[てで](?:くれて|くださり|いただき)|どうも|本当に|いつも)?(?:ありがと|有難|有り難)[うー]?"
    r"|(?:how are you(?: doing)?(?: today)?|how's it going|what's up"
    r"|how (?:can|may) i help(?: you)?(?: today)?)(?:\?|\W*$)"
    "|サンキュー|(?:参考|勉強)になり|(?:やって|試して)み(?:る|ます)|ございま(?:す|した)|どうも|了解|承知|[わ分]かりました"
    "|[わ分]かった|なるほど|助かり|助かった|(?:いた)?しました|ました|ます|です[ねよ]?|こんにち[はわ]"
    "|こんばんは|おはよう|おやすみ(?:なさい)?|さようなら|またね|よろしく(?:お願い(?:いた)?します)?"
    "|お?元気(?:ですか)?\\?|はじめまして|やあ|お疲れ(?:様|さま)(?:でした)?|いい(?:です)?[ねよ]|オッケー|そうなん|そう|谢谢|好的|你好|감사합니다|고마워요?|안녕하세요",
)
NAME_PART = re.compile(
    r"[A-ZÀ-Þ][a-zß-ÿ]+|(?:[一-鿿々]{2,4}|[ァ-ヶー]{2,8})(?=さん|くん|ちゃん|[はがの])"
)
"""What may be a first name or a surname. It reads text that is not folded."""
ADDRESSED_NAME = re.compile(r"\b((?i:hi|hey|hello|thanks|thank you|bye)),? [A-Z][a-z]+(?=[.!,]|$)")
"""Reads text that is not folded, since only its capital tells a name."""
ASKS_FOR = _any_of("(?:can|could|would|will) you|please", "ください|[てで]くれ|もらえ|いただけ")
ASSENT = _any_of(
    "yes|yeah|yep|sure|please|go ahead|do it", "はい|うん|ええ|ぜひ|お願い(?:いた)?(?:します)?"
)
# "Was" and the like count only after a word, since at the start they ask something.
_FILLER = (
    r"[^\w?]|[_ねよなあぁーっでだとすはも]|(?<=\w )(?:is|was|are|will)\b"
    r"|\b(?:a|again|all|am|and|be|for|i|it|just|ll|m|now|s|so|that|the|then|there|this|too|very"
    r"|you)\b"
)
SMALL_TALK = re.compile(rf"(?:(?a:{PLEASANTRY.pattern}|{ASSENT.pattern})|{_FILLER})*+")
"""Matches the whole of a turn that has only pleasantries, and small words between them."""

POINTS_BACK = _any_of(
    r"^(?:and|but|so|also|then|what about|how about)|it|its|that|this|those|these|they|them"
    r"|their|he|him|his|she|her|there|ones?|same|else|more",
    "[そあこ]れ|[そあこ]の|そこ|そっち|^(?:じゃあ|では|で、|あと)|他に|ほかに|もっと|詳しく|^[^の\\d]{1,6}(?<!と)は\\?$",
)
"""Words that refer to something in the turns before."""
