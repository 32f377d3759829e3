output "name" {
  value = local.vm.name
}

output "smbios_uuid" {
  description = "Another after each rebuild, which the name and the VM's id need not be."
  value       = local.vm.smbios_uuid
}
