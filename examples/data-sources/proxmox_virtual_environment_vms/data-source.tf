data "proxmox_virtual_environment_vms" "templates" {
  tags = ["debian"]

  filter {
    name   = "template"
    values = [true]
  }
}

output "template_ids" {
  value = data.proxmox_virtual_environment_vms.templates.vms[*].vm_id
}
