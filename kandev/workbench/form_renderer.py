from django.forms.renderers import TemplatesSetting


class FormRenderer(TemplatesSetting):
    form_template_name = "workbench/forms/form.html"
    field_template_name = "workbench/forms/field.html"
