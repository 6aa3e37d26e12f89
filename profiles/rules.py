"""The profile rules in force for a project: its own YAML, then the server's settings, then the defaults."""

from dataclasses import dataclass

from memobase import profile_config
from memobase.conf import config
from memobase.models import Project
from memobase.profile_config import Label, ProfileConfig, Topic

# Memobase's names, which its users' programs filter by.
DEFAULT_TOPICS = {
    "en": {
        "basic_info": "name age gender birth_date nationality ethnicity language_spoken",
        "contact_info": "email phone city country",
        "education": "school degree major",
        "demographics": "marital_status number_of_children household_income",
        "work": "company title working_industry previous_projects work_skills",
        "interest": "books movies music foods sports",
        "psychological": "personality values beliefs motivations goals",
        "life_event": "marriage relocation retirement",
    },
    "zh": {
        "基本信息": "用户姓名 用户年龄 性别 出生日期 国籍 民族 语言",
        "联系信息": "电子邮件 电话 城市 省份",
        "教育背景": "学校 学位 专业 毕业年份",
        "人口统计": "婚姻状况 子女数量 家庭收入",
        "工作": "公司 职位 工作地点 参与项目 工作技能",
        "兴趣爱好": "书籍 电影 音乐 美食 运动",
        "生活方式": "饮食偏好 运动习惯 健康状况 睡眠模式 吸烟 饮酒",
        "心理特征": "性格特点 价值观 信仰 动力 目标",
        "人生大事": "婚姻 搬迁 退休",
    },
}


@dataclass(frozen=True)
class Rules:
    # None when nobody set one: memories then stay in the language of the chat.
    language: str | None
    topics: list[Topic]
    strict: bool
    validate: bool
    theme: str | None
    tags: list[Label]

    def has_slot(self, topic: str, sub_topic: str) -> bool:
        return any(t.topic == topic and any(sub.name == sub_topic for sub in t.sub_topics) for t in self.topics)


def language_of(project: Project) -> str | None:
    return profile_config.parse(project.profile_config).language or config.language


def rules_of(project: Project) -> Rules:
    own = profile_config.parse(project.profile_config)
    merged = ProfileConfig.model_construct(
        **{name: getattr(config, name) if value is None else value for name, value in own}
    )
    defaults = [
        Topic.model_validate({"topic": topic, "sub_topics": names.split()})
        for topic, names in DEFAULT_TOPICS[merged.language or "en"].items()
    ]
    # A project that adds to the defaults has not asked for the server's replacement of them.
    overwritten = own.overwrite_user_profiles if own.additional_user_profiles else merged.overwrite_user_profiles
    return Rules(
        language=merged.language,
        topics=overwritten or [*defaults, *(merged.additional_user_profiles or [])],
        strict=bool(merged.profile_strict_mode),
        validate=merged.profile_validate_mode is not False,
        theme=merged.event_theme_requirement,
        tags=merged.event_tags or [],
    )
