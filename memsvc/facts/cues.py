"""The wording of constraints, decisions, commands and corrections, in English and Japanese.

English patterns are matched against lower case.
"""

import re
from typing import NamedTuple

from memsvc.facts.terms import is_japanese


class Cue(NamedTuple):
    english: re.Pattern[str]
    japanese: re.Pattern[str]

    def search(self, sentence: str) -> re.Match[str] | None:
        return (self.japanese if is_japanese(sentence) else self.english).search(sentence)


def cue(english: str, japanese: str) -> Cue:
    return Cue(re.compile(english), re.compile(japanese))


# Where an imperative can begin.
_CLAUSE = (
    r"(?:^(?:[-*•\d.) ]{0,5})|[,;:(—] ?|- |\bplease,? |\byou (?:should|must|will|are to) )"
    r"(?:(?:and|but|so|also|just|oh|ok|okay|please|pls|kindly|then|absolutely|definitely),? ){0,3}"
)
_PLEASANTRY = (
    r"(?!(?:ever |be |get |you )?(?:worry|worried|know|think|mind|give up|quit|hesitate|forget"
    r"|sweat|stress|let (?:it|that|any|the|them|those|this|your|fear)|lose|feel|afraid|shy|sorry"
    r"|too|so|a stranger|me wrong|have|really|even|remember|see|like|care|understand|believe"
    r"|want to|wanna|stop (?:be|dream|chas|learn|try|push|pursu)|underestimate|doubt|miss|blame"
    r"|be fooled|discouraged|you|we|they|i|it|to|take (?:care|breaks|time|it)|enjoy|rest|relax"
    r"|have fun|stay|keep me|let me know)\b)"
)
_NOT_A_VERB = (
    r"(?!(?:\w+(?<!e)ed|\w{3,}ing|been|had|heard|seen|thought|knew|done|got|gotten|felt|saw|went"
    r"|gone|met|was|made|did|too|a|an|the|here|there|good|great|nice|fun|happy|glad|so|up|down"
    r"|cool|awesome|interesting|ready|love|on|in|with|something|better|worth|makes|\w+ful|again"
    r"|easy|hard|lovely|welcome|important|brings|helps|gives|feels)\b)"
)
_GUESS = (
    r"(?!(?:'ve| have (?:been|felt|\w+ed|taken|had)| feel| admit| say| try| see| visit| read"
    r"| watch| love| miss| take (?:a|so)| mean| bring| know| look| make you| confess"
    r"| be (?:so|such|really|very|pretty|quite|super|an?|the|\w+ing|\w+ful|nice|fun|hard|tough"
    r"|great|proud|awesome|cool|good|difficult|excited|tired|thrilled|happy|busy|rough|cold|hot"
    r"|lovely|special|incredible|exhausted|stressed|scary))\b)"
)
_DUTY = (
    r"(?:be (?:\w+ed|in|under|below|above|at|less|no|within|kept|sent|done|written|paid|ready|run"
    r"|\w+[ai]ble|\w+-\w+|\w+ly|compliant|vegan|vegetarian)|stay|remain|support|include|use|fit"
    r"|run on|comply|contain|arrive|ship|pass|match|work (?:on|with|offline)|go through|exceed)\b"
)

CONSTRAINT = cue(
    rf"{_CLAUSE}(?:(?:do not|don'?t|never|always)(?:,? ever,?)? {_PLEASANTRY}{_NOT_A_VERB}\w"
    rf"|(?:make sure|ensure|be sure|remember|don't forget) (?:not to|never|to (?:always|never|use"
    r"|include|add|run|send|cc|put|check|ask)|that (?:all|every|no|the|i)|all|every|no|the|nothing"
    r"|you (?:never|don't|do not|always|use|only))"
    r"|avoid |refrain |steer clear|stay away from|stick (?:to|with) (?!it)|exclude |omit "
    r"|leave (?:out|\S+ (?:\S+ ){0,3}(?:alone|untouched|out|as is))|hands off|hold off"
    r"|stop (?:us|send|add|suggest|call|ask|recommend|mention|includ|email|apologi)\w*ing"
    r"|only (?:ever )?(?:use|send|book|show|suggest|recommend|contact|reply|answer|call|email|give"
    r"|include|write|deploy|run|touch|edit|change|ship|pay|buy|order|speak|cite)\b"
    r"|keep (?:\S+ ){1,4}(?:under|below|within|short|brief|concise|formal|private|confidential"
    r"|secret|unchanged|out of|between us|to (?:\d|a max|one|two|three))"
    r"|(?:reply|respond|answer|write|speak|talk)(?: \S+){0,3} (?:in|only|using)\b"
    r"|(?:call|address|refer to) me (?!when|if|any|later|back|tomorrow)|limit \w+"
    r"|use (?:only|\S+ (?:\S+ ){0,3}(?:only|everywhere|throughout|not|for (?:all|every)|units"
    r"|spelling))\b"
    r"|no (?!worr|problem|prob\b|way|doubt|wonder|idea|matter|need|pressure|rush|thank|kidding)"
    r"(?:[\w-]+,? ){0,4}(?:please|allowed|ever|whatsoever|at all|under any|in (?:the|any|your)"
    r"|on (?:\w+days|weekends)|after \d|before \d|without)\b"
    r"|nothing (?:\S+ ){1,5}(?:without|unless)|nothing (?:over|above|with|containing))"
    r"|^(?:absolutely |strictly |and |also,? )no (?!idea|problem|way|worr|doubt)"
    rf"|(?<!\ba )(?<!\bi )\bmust\b(?!-){_GUESS}|\bmustn't|\bshall\b(?! we| i\b)"
    rf"|(?<!\bi )(?<!\bi'll )\b(?:ha(?:s|ve) to|needs? to|should(?: all| only)?) {_DUTY}"
    r"|\b(?:you(?: are|'re) (?:not|never) to|you (?:may not|cannot|can't|shouldn't|should not) (?:use"
    r"|send|share|change|touch|delete|book|call|contact|mention|modify|tell|push|run|suggest))\b"
    r"|(?<!\bi )\bshould(?: never| always| not|n't) (?!have|give up|worry|be (?:too|so|a|that)\b)"
    r"|\b(?:can't|cannot|can not|won't|may not|not to) (?:exceed|go (?:over|above|beyond|past)"
    r"|spend more|be (?:changed|moved|used|shared|later|more|longer|modified)|eat|drink|accept|use"
    r"|tolerate|pay more|fly|have (?:any|dairy|gluten|nuts))\b"
    r"|\bunder no circumstance|\bon no account|\bat no (?:point|time)|\bwhatever you do"
    r"|(?:\bnot|n't|\bnever) (?:allowed|permitted|acceptable|an option|negotiable)\b"
    r"|\b(?:forbid(?:den)?|prohibited|banned|off[- ]limits|mandatory|non-negotiable|a no-go"
    r"|out of the question|off the table|deal-?breaker|(?:is|are) required|hard (?:limit|cap|no)"
    r"|no (?:more|later|earlier|longer|less|fewer) than|from now on|going forward,|at all times"
    r"|without (?:my|our) (?:\w+ )?(?:approval|permission|consent|ok|sign-off|say)"
    r"|without (?:asking|checking with|telling) me|allergic to|(?:have|has) an? (?:\w+ ){1,2}allergy"
    r"|intolerant|i(?:'m| am) (?:a |strictly )?(?:vegan|vegetarian|diabetic|co?eliac))\b"
    r"|\b(?:rule|requirement|constraint|restriction|condition|important|must-have)s?(?: \w+){0,3}:"
    r"|\b(?:i|we) (?:don't|do not|never) (?:ever )?(?:want (?:you|any|anyone|to (?:see|use|hear|pay"
    r"|receive|be (?:called|contacted)))|eat|allow|accept)\b|\b(?:i|we) refuse to"
    r"|\b(?:rather|prefer|appreciate it if)(?: that)? you (?:didn't|not|don't|never|did not|avoid)"
    r"|\b(?:want|need|like|ask) you (?:not to|to (?:always|never|only|avoid|stop|not))"
    r"|\b(?:could|can|would) you (?:please )?(?:not|avoid|stop|never|always|refrain|only)\b"
    r"|\b(?:i|we) (?:can )?only (?:want|accept|use|eat|fly|pay|work with)\b"
    r"|\byou (?:can|may) (?:now|\S+ (?:\S+ ){0,5}after all)|\b(?:forget|ignore) what i said",
    r"(?<!心配し)(?<!気にし)(?<!無理し)(?<!無理をし)(?<!遠慮し)(?<!なさら)(?<!ひか)(?<!引か)(?<!頑張りすぎ)"
    r"ないで(?:ください|下さい|ほしい|欲しい|くれ|いただ|頂|もら|ね|よ|おいて|[。!、]|$)"
    r"|ない(?:よう|様)に?(?:して(?:ください|下さい|ほしい|ね|[。!]|$)|お願い|ご?注意|願い|気をつけて[く下]|。|$)"
    r"|(?:ない|する|守る|使う|書く|[れせめけえ]る)こと(?:[。!]|$)"
    r"|[うくすつぬむる]な(?:よ?[。!]|$)(?<![あいな]るな[。!])(?<!てるな[。!])(?<![あいなて]るな)(?<!思うな。)"
    r"|禁止(?:です|だ|と|で|に|され|し|事項|[。!:、]|$)|厳禁|厳守|必須(?:です[。!]?$|条件|要件|と|で、|[。:]|$)"
    r"|不可(?![能欠思])|(?:は|も|絶対) ?ng|ご遠慮|お断り|御法度|認めません|許可しません"
    r"|(?:[てで]は|ちゃ|じゃ)(?:いけ(?:ません|ない)|なりません|ならない|だめ|ダメ|駄目)(?:です|だ|よ|から)?(?:[。!、]|$)"
    r"|(?:は|絶対に?)(?:だめ|ダメ|駄目)(?:です)?(?:[。!]|$)"
    r"|(?:なければ|なくては)(?:なりません|ならない|いけません)(?:[。!]|$)|必要があります(?:[。!]|$)"
    r"|(?:避け|控え|やめ|止め|除い|外し|除外し|抑え|収め|おさめ|統一し|限定し|守っ|伏せ)て(?:ください|下さい|ほしい|欲しい|いただ|おいて|ね|[。!]|$)"
    r"|(?:必ず|絶対|常に|毎回|いつも|今後|これからは|以後|以降|決して|一切|くれぐれも|すべて|全て|のみ|だけ|以内|以下[でに]|までに|なしで|抜きで|ずに)"
    r"[^。]{0,50}(?:ください|下さい|お願い(?:します|いたします|ね)|ほしい|欲しい|こと[。!]|[しっいん][てで]ね?(?:[。!]|$))"
    r"|(?:敬語|日本語|英語|タメ口|丁寧語|箇条書き|です・?ます調|である調|簡潔|税込|メートル法)[^。]{0,20}(?:ください|下さい|お願い|て(?:[。!]|$))"
    r"|と呼んで|アレルギー(?:が(?:あり|ある)|です|なので|持ち)|(?:食べ|飲め|使え)(?:られ)?ません(?:[。!]|$)"
    r"|(?:ヴィーガン|ビーガン|ベジタリアン)(?:です|なので)|(?:条件|制約|ルール|要件|注意点|注意事項|重要)(?:は|です|として)?[:、]"
    r"|(?:てほしくない|て欲しくない|てほしくありません|は不要です|は使いたくない|は使いたくありません|(?:超え|越え)(?:られ|ては))",
)

_WE = r"\b(?:we|i|the team|the client|the board|everyone)"
DECISION = cue(
    r"\b(?:we|the team|the client|the board|i've|i have|we've)(?: have| has| all| finally| already)* "
    r"(?:decided|agreed|settled on|chosen|chose|opted|selected|picked(?! up)|approved|committed to)\b"
    r"|\bi (?:finally )?(?:decided (?:on|against|that|to (?:use|go with|keep|drop|switch|cancel))"
    r"|settled on|choose|pick(?! up)\b|opted for|approve\b)"
    rf"|(?:\blet's|\blet us|{_WE}(?:'ll| will| shall|'re going to| are going to))(?: just)? "
    r"(?:go with|use|stick with|settle on|go ahead with|proceed with|adopt|switch to|lock in"
    r"|standardi[sz]e on|go for the|take the|be using|stay with|drop the)\b"
    rf"|{_WE}(?:'re|'m| are| am| is) (?:going with|sticking with|switching to|moving forward with)"
    r"|^(?:ok,? |okay,? |then,? |so,? )?(?:go|going|proceed) with\b|\b(?:decision|decided|agreed|verdict) ?:"
    r"|\b(?:final (?:decision|answer|choice|call)|(?:the|our|my) (?:decision|choice) is|as agreed)\b"
    r"|(?:\bit's|\bit is|\bthat's|\bis|\bwas|\bbeen) (?:settled|decided|final|agreed|locked in)\b"
    r"|\bthat settles it|\bsigned off on"
    r"|^(?:\w+, )?(?!how|what|yes|yeah|sure|but|and|so|as|that|here|there)\S+(?: \S+)? it is\b(?:[,.!]| then)",
    r"(?:に|と|で|を|は)(?:決め(?:ました|た(?:[。!よのかん]|$)|ます|ましょう)|決定|決まり(?:ました|です|[。!]|$)|決まった(?:[。!よの]|$)|確定|合意)"
    r"|ことに(?:し(?:ました|ます|た(?:[。!よ]|$)|ましょう|よう)|なりました|する(?:[。!]|$))"
    r"|(?<!よう)(?<!参考)(?<!楽しみ)(?<!気)(?<!大切)(?<!大事)に(?:します|しましょう|しよう)(?:ね|か)?(?:[。!]|$)"
    r"|(?<![んい])で(?:いき|行き|進め)(?:ます|ましょう|てください)|で(?:いこう|行こう|進めよう|[い行]く(?:[。!]|$))"
    r"|採用(?:し(?:ます|ました|ましょう|た)|する|で)|(?:決定|結論|方針)(?:事項)?(?::|として|は)|を選びます"
    r"|(?:案|プラン|方|ほう|それ|これ)でお願いします",
)

# What makes a time, a weekday or a plain quantity worth keeping.
BUSINESS = cue(
    r"\b(?:deadline|due|budget|limit|max(?:imum)?|min(?:imum)?|cap(?:ped)?|quota|threshold|at most"
    r"|timeout|price|total|fee|rate|deposit|discount|refund|invoice|quantity|headcount|balance"
    r"|appointment|meeting (?:is|at|on)|reservation|booking|booked|scheduled|deliver\w*|launch"
    r"|release|depart\w*|check-?(?:in|out)|expir\w+|renew\w*|dos(?:e|age)|model|version|serial"
    r"|order(?:ed)? \d|need \d|target|size|capacity|dimensions?|weighs|address|cutoff|go-live"
    r"|flight|shipment|kick-?off|salary|rent|port|using|running|laptop|printer|router|device)\b",
    "締め?切|〆切|期限|納期|期日|予算|上限|下限|最大|最低|合計|総額|単価|価格|料金|割引|返金|請求|見積|数量|定員"
    "|人数|予約|会議|打ち?合わ?せ|納品|配送|配達|発送|リリース|開始|出発|到着|チェックイン|更新|用量|型番|機種|モデル"
    "|バージョン|サイズ|容量|寸法|住所|発注|注文|タイムアウト|税率|金利|面談|契約|参加者",
)

# An assistant's word on the user's own affairs, as against general advice.
CONFIRMATION = cue(
    r"\b(?:your (?:\w+ ){0,2}(?:order|booking|reservation|ticket|case|refund|account|appointment"
    r"|flight|total|balance|invoice|id|number|code|reference|payment|claim|subscription|delivery)"
    r"|(?:confirmation|reference|tracking|ticket|case|order|reservation|booking) (?:number|code|id)"
    r"|(?:has|have) been|i(?:'ve| have) \w+(?:ed|ent|ade|et)|(?:is|are) (?:confirmed|booked|scheduled"
    r"|due)|(?:the )?total (?:is|comes|cost|price)|will (?:arrive|be (?:charged|refunded|delivered)))\b",
    "ご(?:注文|予約|請求|返金|契約)|(?:受付|予約|注文|追跡|確認|問い?合わ?せ|整理|チケット)番号|承りました|いたしました"
    "|完了しました|(?:登録|作成|発行|予約|手配|変更)しました|お届け|合計",
)

CORRECTION = cue(
    r"\b(?:actually|correct(?:ion|ed)?|sorry|oops|wait|i meant?|my (?:mistake|bad)|typo|wrong"
    r"|mis(?:spoke|read|typed)|scratch that|make (?:that|it)|should (?:be|have been)|instead"
    r"|update[ds]?|chang(?:e|ed|ing)|revised?|moved?|pushed|postponed|rescheduled?|raised?|lowered"
    r"|increased?|decreased?|reduced?|bumped|extended|cut to|switch(?:ed|ing)?|now|new|no longer"
    r"|second thought|rather than|went (?:up|down))\b|, not \S|\bnot \S+(?: \S+)?,? (?:but|it's)|^no,",
    "訂正|修正|変更|変わ|変え|間違|まちが|誤り|正しく|やっぱり|やはり|ではなく|じゃなく|でなく|すみません|ごめん|失礼"
    "|延期|前倒し|延び|延長|増額|減額|引き[上下]げ|増え|増や|減り|減ら|更新|新しい|になりました|実は|代わりに|やめて、?.",
)
# Leaves no doubt that something said before was wrong, even if it does not say what.
RETRACTION = cue(
    r"\b(?:correction|i meant|my (?:mistake|bad)|typo|mis(?:spoke|read|typed)|scratch that"
    r"|make (?:that|it)|should (?:be|have been)|change (?:that|it)|instead|second thought"
    r"|change of plans?|changed (?:my|our) minds?|(?:actually|sorry|no|wait),? it(?:'s| is| was))\b",
    "訂正|間違|まちが|誤り|正しくは|やっぱり|やはり|に変更",
)
ADDITION = cue(
    r"\b(?:another|also|second(?! thought)|other|additional|as well|separate|too|extra)\b",
    "別の|もう[一1ひ]|追加|他の|ほかの|[2二]つ目|[2二][台件]目",
)
# Of these there is one, so a new value replaces the old even when nothing says so.
SINGULAR = cue(
    r"\b(?:budget|deadline|due date|phone number|e-?mail|address|limit|salary|rent) is\b",
    "(?:予算|締め?切り?|期限|納期|電話番号|メールアドレス|住所|上限)は",
)
REPORTED = cue(
    r"\b(?:says|said|reads|states|stated|wrote|according to)\b(?! (?:that )?(?:i|we)\b)(?<!i said)",
    "と(?:書いて|書かれ|記載|あります|ありました|言って(?:い|ま|た))|って(?:書いて|言って)|によると|だそう|らしい",
)
QUESTION = cue(
    r"^(?!(?:\w+, )?(?:could|can|would) you (?:please )?(?:not|avoid|stop|never|always|refrain|only"
    r"|make sure|keep)).*(?<!ok)(?<!okay)(?<!got it)(?<!alright)\?\W*$",
    r"(?:\?|(?:です|ます|ません|でしょう)か。?)$(?<!もらえますか.)(?<!ただけますか.)(?<!くれますか.)(?<!くれる\?)",
)
TENTATIVE = cue(
    r"\b(?:maybe|perhaps|might|not sure|(?:haven't|not|n't) (?:yet )?(?:decided|agreed|settled)"
    r"|(?:if|whether|once|until|before) (?:we|i|it))\b",
    "かも|かな|未定|迷って|検討中|かどうか|たら、?決|ていません|ていない",
)

COMMAND = re.compile(
    r"(?<![\w./-])(?:git (?:push|pull|clone|checkout|commit|rebase|merge|reset|switch|tag|fetch|log"
    r"|stash|cherry-pick|revert|diff)|(?:npm|pnpm|yarn|npx|pip3?|uv|poetry|cargo|brew|apt(?:-get)?"
    r"|conda|gem|bundle|composer|dotnet|mvn|gradle) (?:run|install|add|test|build|ci|sync|exec|start"
    r"|publish|update|upgrade|deploy|clean)|(?:docker|kubectl|helm|terraform|systemctl|gcloud|aws"
    r"|alembic|gh) (?:run|build|compose|apply|get|exec|rollout|install|upgrade|plan|restart|start"
    r"|stop|logs|push|pull|delete|s3|scale|init|pr)|make (?:test|build|install|deploy|clean|lint"
    r"|release|migrate)\b|sudo [a-z]|(?:python3?|node|bash|sh|pytest|ruby) [\w-]+[./]\w|ssh \S+@"
    r"|(?:curl|wget) http|chmod [\d+]|go (?:test|build|run) \.|export [A-Z_]+=|\./[a-z]"
    r"|[a-z][\w.-]{1,30} --[a-z]{2}|(?:ls|rm|cp|tar|grep|ssh|scp|curl|psql|rsync|python3?|pytest"
    r"|mysql|ffmpeg|mkdir|make) -[a-zA-Z]|SELECT .{1,200} FROM |(?:ALTER|CREATE|DROP) (?:TABLE|INDEX)"
    r"|UPDATE \w+ SET |INSERT INTO |DELETE FROM |[A-Z]{2,30}(?:_[A-Z]{1,30}){1,6}=\S)|^\$ [a-z]",
    re.ASCII,
)
